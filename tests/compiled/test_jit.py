import os
import subprocess
import sys

CODE = "from slopewise.model.families import divergence; print(divergence(1, 0.0, 2.0, 1.0))"


def test_a_damaged_cache_is_compiled_again_and_mended(tmp_path):
    def run():
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        done = subprocess.run([sys.executable, "-c", CODE], env=env, capture_output=True, text=True, check=True)
        return done.stdout, "compiling" in done.stderr

    assert run() == ("2.0\n", True)
    for pattern, kept in (("*.nbi", 0), ("*.nbc", 100)):
        (path,) = tmp_path.rglob(pattern)
        path.write_bytes(path.read_bytes()[:kept])
        assert run() == ("2.0\n", True)
    assert run() == ("2.0\n", False)
