"""The bodies of requests, and their limits."""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config
from pydantic_core import ErrorDetails
from typing_extensions import TypedDict

from slopewise.model.arms import MOST_COMPARED
from slopewise.model.metrics import MOST_METRICS
from slopewise.serve.access import Refusal
from slopewise.study import LONGEST_ID

LONGEST_NAME = 1000
MOST_FLAGS = 100
MOST_OUTCOMES = 1000
Id = Annotated[str, Field(min_length=1, max_length=LONGEST_ID)]
Name = Annotated[str, Field(min_length=1, max_length=LONGEST_NAME)]
Whole = Annotated[int, Field(gt=-(10**30), lt=10**30)]
Arm = bool | Whole | float | Name
_EXACT = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)


class Visitor(TypedDict):
    targetingKey: Id


class OneEvaluation(TypedDict):
    context: Visitor


class Context(Visitor):
    flags: NotRequired[Annotated[list[Name], Field(max_length=MOST_FLAGS)]]


class Evaluation(TypedDict):
    context: Context


@with_config(_EXACT)
class Outcome(TypedDict):
    episode: Name | Whole | float
    visitor: Id | Whole
    reward: float
    id: NotRequired[Id | Whole | None]
    metrics: NotRequired[Annotated[dict[Id, float], Field(max_length=MOST_METRICS)]]


@with_config(_EXACT)
class Erasure(TypedDict):
    visitor: Id | Whole


@with_config(_EXACT)
class Ends(TypedDict, total=False):
    low: float
    high: float


@with_config(_EXACT)
class Change(TypedDict, total=False):
    arms: Annotated[list[Arm], Field(min_length=1, max_length=MOST_COMPARED)]
    coords: list[float] | list[list[float]]
    payoff: dict[Name, float]
    allowed: list[Arm]
    control: Arm
    features: dict[Name, float | Name | None]
    aim: Literal["earn", "find"]
    limits: dict[Id, Ends | None]
    min_days: Whole
    min_share: float
    max_share: float
    holdout: float
    max_loss: float
    switchback: bool
    confirm: list[Arm]
    state: Literal["open", "paused", "closed"]
    keep: Arm


@with_config(_EXACT)
class Creation(Change):
    episode: Name | Whole
    distinct: NotRequired[bool]


ONE_EVALUATION = TypeAdapter(OneEvaluation)
CHANGE = TypeAdapter(Change)
CREATION = TypeAdapter(Creation)
EVALUATION_BODY = TypeAdapter(Evaluation)
OUTCOME = TypeAdapter(Outcome)
ERASURE = TypeAdapter(Erasure)
OUTCOMES: TypeAdapter[list[Outcome]] = TypeAdapter(Annotated[list[Outcome], Field(max_length=MOST_OUTCOMES)])


def parsed(adapter: TypeAdapter[Any], body: bytes, key: str | None = None) -> Any:
    """Return a request's validated JSON body, or raise a `Refusal` with status 400 that names its first error."""
    try:
        return adapter.validate_json(body or b"{}")
    except ValidationError as error:
        first = error.errors(include_input=False, include_url=False)[0]
        is_evaluation = adapter in (EVALUATION_BODY, ONE_EVALUATION)
        depth = 2 if is_evaluation or adapter is OUTCOMES else 1  # what follows names a member of a union
        where = ".".join(map(str, first["loc"][:depth]))
        raise Refusal(400, _code(first, is_evaluation), f"{where or 'the body'}: {first['msg']}", key) from None


def _code(error: ErrorDetails, evaluation: bool) -> str:
    """Return OFREP's code for a validation error."""
    if error["type"] == "json_invalid" or not error["loc"]:
        return "PARSE_ERROR"
    if not evaluation:
        return "GENERAL"
    absent = error["type"] in ("missing", "string_too_short") and error["loc"][-1] in ("context", "targetingKey")
    if absent:
        return "TARGETING_KEY_MISSING"
    return "INVALID_CONTEXT"


def documented(*adapters: TypeAdapter[Any], key: str | None = None) -> dict[str, Any]:
    """Return a route's body and path parameter for OpenAPI, since the routes read their requests themselves."""

    def inlined(schema: Any, known: dict[str, Any]) -> Any:
        if isinstance(schema, list):
            return [inlined(item, known) for item in schema]
        if not isinstance(schema, dict):
            return schema
        referenced = schema.get("$ref", "").rpartition("/")[2]
        definitions = schema.get("$defs", known)
        schema = known.get(referenced, schema)
        return {name: inlined(value, definitions) for name, value in schema.items() if name != "$defs"}

    content = {"application/json": {"schema": {"anyOf": [inlined(adapter.json_schema(), {}) for adapter in adapters]}}}
    parameter = {"name": key, "in": "path", "required": True, "schema": TypeAdapter(Name).json_schema()}
    operation: dict[str, Any] = {}
    if adapters:
        operation["requestBody"] = {"required": True, "content": content}
    if key:
        operation["parameters"] = [parameter]
    return operation
