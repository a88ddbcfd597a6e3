"""What the tests in a browser share."""

from axe_playwright_python.sync_playwright import Axe

# Numbers that are broken over two lines, and anything that sticks out of the window.
MISFITS = """() => {
  const broken = [], walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    if (walker.currentNode.parentElement.closest("thead, bdi, title, option")) continue;
    for (const found of walker.currentNode.data.matchAll(/\\d[\\d,.]*\\d/g)) {
      const range = new Range();
      range.setStart(walker.currentNode, found.index);
      range.setEnd(walker.currentNode, found.index + found[0].length);
      const boxes = [...range.getClientRects()];
      if (new Set(boxes.map(box => box.top)).size > 1 || boxes.some(box => box.left < 0)) broken.push(found[0]);
    }
  }
  return document.documentElement.scrollWidth > innerWidth ? [...broken, "the page is too wide"] : broken;
}"""


def check_page(page):
    """By axe-core's rules in both colour schemes, and for fit at a desktop's and two phones' widths."""
    for scheme, width in (("dark", 320), (None, 390), ("light", 1100)):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(MISFITS) == [], (page.url, width)
        if scheme:
            page.emulate_media(color_scheme=scheme)
            found = Axe().run(page)
            assert not found.violations_count, found.generate_report()


def rows_under(page, heading):
    """The text of each cell, in the first table after a heading."""
    rows = page.locator(f"xpath=//h2[.='{heading}']/following-sibling::table[1]/tbody/tr").filter(visible=True)
    return [[" ".join(text.split()) for text in row.locator("th, td").all_inner_texts()] for row in rows.all()]


def press(page, name, role="button"):
    """By keyboard."""
    with page.expect_navigation():
        page.get_by_role(role, name=name, exact=True).first.press("Enter")
