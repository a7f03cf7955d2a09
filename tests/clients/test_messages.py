from typing import Any

import anthropic
from harness import ClientTest, call, filler, schema, thought, user

STAT = {"name": "stat", "description": "Size", "input_schema": schema(path="string", depth="integer")}
THINKING = {"type": "enabled", "budget_tokens": 1024}
SAID = thought("Two lookups.", "Checking.\n\n" + call("stat", path="a", depth="2") + "\n" + call("stat"))


def tool_result(call_id: str, content: Any) -> dict[str, Any]:
    return {"type": "tool_result", "tool_use_id": call_id, "content": content}


class Messages(ClientTest):
    def test_streamed_and_whole_replies_are_the_same(self) -> None:
        fields: Any = {"tools": [STAT], "thinking": THINKING}
        self.server.says(SAID)
        whole = self.message([user("Sizes?")], **fields)
        self.server.says(SAID)
        with self.anthropic.messages.stream(model="any", max_tokens=999, messages=[user("Sizes?")], **fields) as stream:
            streamed = stream.get_final_message()

        for reply in (whole, streamed):
            thinking, text, first, second = reply.content
            self.assertEqual((thinking.thinking, text.text), ("Two lookups.", "Checking."))
            self.assertTrue(thinking.signature)
            self.assertEqual((first.name, first.input, second.input), ("stat", {"path": "a", "depth": 2}, {}))
            self.assertEqual(reply.stop_reason, "tool_use")
            usage = reply.usage
            self.assertEqual(usage.input_tokens + usage.cache_read_input_tokens, self.server.count(self.prompt))
            self.assertEqual(usage.output_tokens, self.server.count(SAID) + 1)
        self.assertGreater(streamed.usage.cache_read_input_tokens, 0)

    def test_the_order_of_events(self) -> None:
        self.server.says(thought("1", "2"))
        events = self.message([user("Q")], thinking=THINKING, stream=True)
        self.assertEqual(
            [event.delta.type if event.type == "content_block_delta" else event.type for event in events],
            ["message_start", "content_block_start", "thinking_delta", "signature_delta", "content_block_stop"]
            + ["content_block_start", "text_delta", "content_block_stop", "message_delta", "message_stop"],
        )

    def test_tools_take_the_shape_that_templates_expect(self) -> None:
        hosted = {"type": "web_search_20250305", "name": "web_search"}
        self.message([user("Q")], tools=[{**STAT, "cache_control": {"type": "ephemeral"}}, hosted])
        self.assertIn(
            '<tools>\n{"type": "function", "function": {"name": "stat", "description": "Size", "parameters": {"type": '
            '"object", "properties": {"path": {"type": "string"}, "depth": {"type": "integer"}}}}}\n</tools>',
            self.prompt,
        )

    def test_results_come_in_the_order_of_their_calls_and_before_the_text_beside_them(self) -> None:
        self.server.says(SAID)
        blocks = self.message([user("Q")], tools=[STAT], thinking=THINKING).content
        results = [
            {"type": "text", "text": "Hurry."},
            tool_result(blocks[3].id, [{"type": "text", "text": "40"}]),
            tool_result(blocks[2].id, "12"),
        ]
        redacted = {"type": "redacted_thinking", "data": "secret"}
        history = [user("Q"), {"role": "assistant", "content": [redacted, *blocks]}, user(results)]
        reply = self.message(history, tools=[STAT], thinking=THINKING)
        self.assertIn(
            SAID + "<|im_end|>\n<|im_start|>user\n<tool_response>\n12\n</tool_response>\n<tool_response>\n40\n"
            "</tool_response><|im_end|>\n<|im_start|>user\nHurry.<|im_end|>",
            self.prompt,
        )
        self.assert_read_from(reply.usage.cache_read_input_tokens, "<|im_start|>user\n<tool_response>")

    def test_a_deferred_tool_is_shown_where_it_is_loaded(self) -> None:
        tools = [{"name": "search", "input_schema": schema()}, {**STAT, "defer_loading": True}]
        search = {"type": "tool_use", "id": "a", "name": "search", "input": {}}
        found = tool_result("a", [{"type": "tool_reference", "tool_name": "stat"}])
        self.server.says(call("stat", path="7"))
        reply = self.message([user("Q"), {"role": "assistant", "content": [search]}, user([found])], tools=tools)
        head, tail = self.prompt.split("<tool_response>")
        self.assertNotIn("stat", head)
        self.assertIn('"name": "stat", "description": "Size"', tail)
        self.assertEqual(reply.content[0].input, {"path": "7"})

    def test_counting_tokens_is_exact_and_runs_no_model(self) -> None:
        fields: Any = {"system": filler(500), "tools": [STAT], "thinking": THINKING}
        counted = self.anthropic.beta.messages.count_tokens(model="any", messages=[user("Q")], **fields)
        self.assertEqual(self.server.prompts, [])
        usage = self.message([user("Q")], **fields).usage
        self.assertEqual((usage.input_tokens, usage.cache_read_input_tokens), (counted.input_tokens, 0))

    def test_stop_reasons(self) -> None:
        self.server.says("123456")
        reply = self.message([user("Q")], stop_sequences=["45"])
        self.assertEqual(
            (reply.content[0].text, reply.stop_reason, reply.stop_sequence), ("123", "stop_sequence", "45")
        )
        self.server.says(call("stat", path="7" * 100))
        reply = self.message([user("Q")], tools=[STAT], max_tokens=60)
        self.assertEqual((reply.content[0].input, reply.stop_reason), ({}, "max_tokens"))
        self.assertEqual(self.message([user("Q")]).stop_reason, "end_turn")

    def test_the_assistants_last_words_are_continued(self) -> None:
        self.server.says("1}")
        reply = self.message([user("Q"), {"role": "assistant", "content": '{"a":'}])
        self.assertTrue(self.prompt.endswith('</think>\n\n{"a":'), self.prompt)
        self.assertEqual(reply.content[0].text, "1}")

    def test_a_refusal_has_this_apis_shape(self) -> None:
        with self.assertRaises(anthropic.BadRequestError) as caught:
            self.message([user([{"type": "tool_use", "id": "a"}])])
        error = {
            "type": "invalid_request_error",
            "message": "messages[0].content[0].name is required, and must be a string",
        }
        self.assertEqual(caught.exception.body, {"type": "error", "error": error})
