"""The answers that Google gave, by question."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, TypeVar, cast, get_args, get_origin

from typing_extensions import is_typeddict

from cxwire.errors import CxwireError
from cxwire.estate.ask import Query
from cxwire.estate.bodies import Name
from cxwire.wiring import Resource
from cxwire.wiring.values import ResourceName

T = TypeVar("T")

_PROJECT = re.compile(r"(?<![^/])projects/([^/]+)")


@dataclass(frozen=True)
class Unreadable:
    """Google's refusal to answer. The fields are those of `ApiError`."""

    code: int
    status: str
    reason: str = ""
    message: str = ""

    @property
    def api_disabled(self) -> bool:
        return self.reason == "SERVICE_DISABLED"


NOT_ASKED = Unreadable(0, "NOT_ASKED")


class UnreadableError(CxwireError):
    """Something was needed that could not be read.

    Google's own message names the resource, so it is left out where one cause hides many.
    """

    def __init__(self, query: Query[object], refusal: Unreadable) -> None:
        self.query, self.refusal, self.permission = query, refusal, query.permission
        if refusal == NOT_ASKED:
            cause, fix = f"{query.relative_name} was not read.", "Run the command again."
        elif refusal.code != 403:
            cause, fix = (
                f"{self.permission} failed: {refusal.code} {refusal.status}.",
                "Run the command again.",
            )
        elif refusal.reason not in ("", "IAM_PERMISSION_DENIED"):
            cause = f"{self.permission} was refused: {refusal.message}"
            fix = "Remove the obstacle that Google names, or have the project's owner run this command."
        else:
            cause = f"{self.permission} was refused (403), so this was not checked."
            fix = f"Check the id {query.project}, and get that permission there, or have its owner run this."
        super().__init__(cause, fix=fix)


@dataclass(frozen=True)
class Estate:
    """The live projects, as far as they were asked about. A project may be named by id or by number.

    An answer is a REST body, a list of them, None for what does not exist, or `Unreadable`.
    `answers` holds each as Google gave it. When one is looked up, every field of the type `Name` in it is a
    `ResourceName`, with the project's id in place of its number if that project was read.

    Only what a snapshot keeps has `digests`, which stand for what it withholds. Older snapshots have none.
    """

    answers: Mapping[Query[Any], Any] = field(default_factory=dict)
    digests: Mapping[str, Mapping[str, str]] | None = None

    def __getitem__(self, query: Query[T]) -> T:
        """The answer. It raises `UnreadableError`, so that unknown is never taken for absent."""
        answer = self.answer(query)
        if isinstance(answer, Unreadable):
            raise UnreadableError(query, answer)
        return answer

    def answer(self, query: Query[T]) -> T | Unreadable:
        for spelling in self._spellings(query):
            if spelling in self.answers:
                if spelling not in self._parsed:
                    self._parsed[spelling] = self._with_names(self.answers[spelling], query.body)
                return cast("T | Unreadable", self._parsed[spelling])
        return NOT_ASKED

    def found(self, query: Query[T]) -> T | None:
        """The answer, or None if there is none, for whatever reason."""
        answer = self.answer(query)
        return None if isinstance(answer, Unreadable) else answer

    def __contains__(self, query: Query[object]) -> bool:
        return self.answer(query) is not NOT_ASKED

    def unreadable(self) -> list[UnreadableError]:
        refused = sorted(query for query, answer in self.answers.items() if isinstance(answer, Unreadable))
        return [UnreadableError(query, self.answers[query]) for query in refused]

    @cached_property
    def numbers(self) -> Mapping[str, str]:
        """The number of each project that was read, by its id."""
        return {
            body["projectId"]: ResourceName(body["name"]).project
            for query, body in self.answers.items()
            if query.verb == "get" and query.topic == "cloudresourcemanager projects"
            if isinstance(body, dict) and {"projectId", "name"} <= body.keys()
        }

    @cached_property
    def _ids(self) -> Mapping[str, str]:
        return {number: project for project, number in self.numbers.items()}

    def by_id(self, name: str) -> str:
        """A resource's name or URL with the project's id in place of its number, where that is known."""
        return _renamed(name, self._ids)

    def with_project_id(self, resource: Resource) -> Resource:
        """The same for a resource. The default compute account's address gives only its project's number."""
        project = self._ids.get(resource.project)
        return replace(resource, project=project) if project else resource

    @cached_property
    def _parsed(self) -> dict[Query[Any], Any]:
        return {}

    def _with_names(self, value: Any, declared: Any) -> Any:
        """`declared` is the type of the value or, for a list, of its items."""
        if isinstance(value, list):
            return [self._with_names(each, declared) for each in value]
        if isinstance(value, dict) and (fields := _fields_with_names(declared)):
            return value | {key: self._with_names(value[key], fields[key]) for key in fields.keys() & value}
        return ResourceName(self.by_id(value)) if declared is Name and isinstance(value, str) else value

    def _spellings(self, query: Query[T]) -> Iterator[Query[T]]:
        yield query
        for names in (self._ids, self.numbers):
            yield replace(query, name=_renamed(query.name, names))


@cache
def _fields_with_names(body: Any) -> dict[str, Any]:
    """The fields of a typed body that are names or lead to some, each with its type or that of its items."""
    declared = body.__annotations__ if is_typeddict(body) else {}
    fields = {key: get_args(each)[0] if get_origin(each) is list else each for key, each in declared.items()}
    return {key: each for key, each in fields.items() if each is Name or _fields_with_names(each)}


def _renamed(name: str, projects: Mapping[str, str]) -> str:
    return _PROJECT.sub(lambda found: f"projects/{projects.get(found[1], found[1])}", name, count=1)
