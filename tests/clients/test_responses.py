import json
from typing import Any

import openai
from harness import ClientTest, call, filler, schema, thought, user

STAT = {"type": "function", "name": "stat", "parameters": schema(path="string"), "strict": False}
SAID = thought("One lookup.", "Checking.\n\n" + call("stat", path="a"))


def output(item: Any, text: str) -> dict[str, Any]:
    return {"type": item.type + "_output", "call_id": item.call_id, "output": text}


class Responses(ClientTest):
    def test_streamed_and_whole_replies_are_the_same(self) -> None:
        self.server.says(SAID)
        whole = self.response("Size?", tools=[STAT])
        self.server.says(SAID)
        with self.openai.responses.stream(model="any", input="Size?", tools=[STAT]) as stream:
            streamed = stream.get_final_response()

        for reply in (whole, streamed):
            reasoning, _, stat = reply.output
            self.assertEqual((reasoning.content[0].text, reply.output_text), ("One lookup.", "Checking."))
            self.assertEqual((stat.name, json.loads(stat.arguments)), ("stat", {"path": "a"}))
            self.assertEqual(reply.status, "completed")
            self.assertEqual(reply.usage.total_tokens, self.server.count(self.prompt + SAID) + 1)
            self.assertEqual(
                reply.usage.output_tokens_details.reasoning_tokens, self.server.count("One lookup.\n</think>")
            )

    def test_events_are_numbered_and_each_finished_item_is_complete(self) -> None:
        self.server.says(SAID)
        events = list(self.response("Size?", tools=[STAT], stream=True))
        self.assertEqual([event.sequence_number for event in events], list(range(len(events))))
        self.assertEqual((events[0].type, events[-1].type), ("response.created", "response.completed"))
        done = [event.item for event in events if event.type == "response.output_item.done"]
        self.assertEqual(done, events[-1].response.output)
        deltas = [event.delta for event in events if event.type == "response.function_call_arguments.delta"]
        self.assertEqual("".join(deltas), done[2].arguments)

    def test_thinking_comes_back_from_our_encrypted_content_only(self) -> None:
        self.server.says(thought("Mine.", "Yes."))
        reasoning, text = self.response("Q", include=["reasoning.encrypted_content"]).output
        for sealed, shown in ((reasoning.encrypted_content, "Mine."), ("gAAAAB", "")):
            self.response(
                [user("Q"), {"type": "reasoning", "summary": [], "encrypted_content": sealed}, text, user("R")]
            )
            self.assertIn(f"<think>\n{shown}\n</think>\n\nYes.<|im_end|>", self.prompt)

    def test_a_request_for_a_summary_keeps_the_tools_and_makes_no_call(self) -> None:
        self.server.says(SAID)
        items = self.response([user(filler(2000))], tools=[STAT]).output
        self.server.says(thought("Hm.", "Summary.\n<function=stat>\n</function>"))
        reply = self.response([user(filler(2000)), *items, output(items[2], "12"), user("Sum up.")], tools=[])
        self.assert_read_from(reply.usage.input_tokens_details.cached_tokens, "<|im_start|>user\n<tool_response>")
        self.assertEqual([item.type for item in reply.output], ["reasoning", "message"])

        self.response([user(filler(2000))], tools=[])
        self.assertNotIn("<tools>", self.prompt)

    def test_additional_tools_join_the_others(self) -> None:
        self.server.says(SAID)
        reply = self.response([{"type": "additional_tools", "role": "developer", "tools": [STAT]}, user("Q")])
        self.assertIn('"name": "stat"', self.prompt)
        self.assertEqual(reply.output[2].type, "function_call")

    def test_a_hosted_tool_may_be_among_those_allowed(self) -> None:
        self.server.says(SAID)
        hosted = {"type": "web_search"}
        choice = {"type": "allowed_tools", "mode": "auto", "tools": [hosted, {"type": "function", "name": "stat"}]}
        self.assertEqual(self.response("Q", tools=[hosted, STAT], tool_choice=choice).output[2].name, "stat")

    def test_a_reply_that_reaches_its_limit_is_incomplete(self) -> None:
        self.server.says("123456")
        last = list(self.response("Q", max_output_tokens=3, stream=True))[-1]
        self.assertEqual(
            (last.type, last.response.incomplete_details.reason), ("response.incomplete", "max_output_tokens")
        )

    def test_free_form_input_stays_text_under_any_name(self) -> None:
        self.server.says(thought("Hm.", call("write", text='{"a": 1}')))
        self.assertEqual(self.response("Q", tools=[{"type": "custom", "name": "write"}]).output[1].input, '{"a": 1}')

    def test_nothing_is_stored(self) -> None:
        with self.assertRaises(openai.BadRequestError) as caught:
            self.response("Q", previous_response_id="resp_1")
        self.assertEqual(caught.exception.param, "previous_response_id")

    def test_namespaced_and_free_form_tools(self) -> None:
        grammar = {"type": "grammar", "syntax": "lark", "definition": "start: PATCH"}
        tools = [
            {"type": "namespace", "name": "notes", "description": "Notes", "tools": [{**STAT, "name": "add"}]},
            {"type": "custom", "name": "apply_patch", "format": grammar},
            {"type": "web_search"},
        ]
        patch = '*** Begin Patch\n+print("\\n é\t")\n*** End Patch\n'
        self.server.says(thought("Both.", call("notes.add", path="a") + "\n" + call("apply_patch", input=patch)))
        events = list(self.response([user("Q")], tools=tools, stream=True))
        items = events[-1].response.output
        _, add, apply = items
        self.assertIn("start: PATCH", self.prompt)
        self.assertEqual((add.type, add.namespace, add.name), ("function_call", "notes", "add"))
        self.assertEqual((apply.type, apply.name, apply.input), ("custom_tool_call", "apply_patch", patch))
        self.assertEqual("".join(each.delta for each in events if each.type.endswith("call_input.delta")), patch)

        reply = self.response([user("Q"), *items, output(apply, "patched"), output(add, "added")], tools=tools)
        self.assertIn("added\n</tool_response>\n<tool_response>\npatched", self.prompt)
        self.assert_read_from(reply.usage.input_tokens_details.cached_tokens, "<|im_start|>user")
