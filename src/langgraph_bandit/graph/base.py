"""What the node and the middleware share: their settings, and the report."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack, cast

from langgraph_bandit.engine import Options
from langgraph_bandit.graph.position import Turns
from langgraph_bandit.graph.wiring import NodeSettings, Wiring
from langgraph_bandit.runtime import LiveRouter, RouterSettings
from langgraph_bandit.settings import Arm
from langgraph_bandit.twins import waiting

if TYPE_CHECKING:
    from langgraph_bandit.report import Report, ReportOptions


class Settings(RouterSettings, NodeSettings, total=False):
    """Everything that a `Router` takes by keyword."""


class GraphRouter(LiveRouter):
    """A live router that reads a graph's state and runs its arms."""

    _known_settings = Settings.__optional_keys__

    def __init__(
        self, name: str, arms: Sequence[Arm] | Mapping[str, Any], settings: Settings
    ) -> None:
        rest = cast("dict[str, Any]", settings)
        own = {key: rest.pop(key) for key in NodeSettings.__annotations__ if key in rest}
        LiveRouter.__init__(self, name, arms, **rest)
        self.options = self._adapted(self.options)
        self._wiring = Wiring.of(self, cast("NodeSettings", own))
        self._turns = Turns()

    def report(self, **options: "Unpack[ReportOptions]") -> "Report":
        """What the log says of each arm and of the router. It changes nothing."""
        from langgraph_bandit.report import build_report

        return build_report(self.opened_store(), self.options.name, setup=self.setup, **options)

    async def areport(self, **options: "Unpack[ReportOptions]") -> "Report":
        return await waiting(partial(self.report, **options))

    def _adapted(self, options: Options) -> Options:
        """The options as this kind of router runs them. It refuses those that it cannot."""
        return options
