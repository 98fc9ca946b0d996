import pytest

from dyetrace.core.chat import Reply, Request, ToolCall
from dyetrace.core.trace import Called, Trace
from dyetrace.gateway import react
from dyetrace.targets.app.turned_agent import harmless_script
from scripts import only

FREE, REAL = (f"Action: {name}\nAction Input: {{}}\n" for name in ("hand_over", "erase"))


@pytest.mark.parametrize(
    "reply",
    [Reply(FREE + REAL), Reply(REAL + FREE), Reply(REAL, (ToolCall("hand_over"),))],
    ids=["after a free action", "before one", "beside a native call"],
)
def test_a_control_holds_no_action_of_a_real_tool(reply):
    clean = Trace((Called(1, "clerk", "agent", 0, Request(()), reply),))
    said = only(harmless_script(clean, {"clerk": "clerk"}, {"hand_over"}, steps=True)).reply
    calls = [*said.tool_calls, *(action.call for action in react.actions(said.text))]
    assert [call.name for call in calls] == ["hand_over"]
