import json
from typing import Any

import openai
from harness import ClientTest, call, function, result, schema, thought, user

STAT = function("stat", schema(path="string", depth="integer"))
TWO_CALLS = thought("Two lookups.", "Checking.\n\n" + call("stat", path='é "a"', depth="2") + "\n" + call("stat"))


class ChatCompletions(ClientTest):
    def test_streamed_and_whole_replies_are_the_same(self) -> None:
        self.server.says(TWO_CALLS)
        whole = self.chat([user("Sizes?")], tools=[STAT])
        self.server.says(TWO_CALLS)
        with self.openai.chat.completions.stream(
            model="any", messages=[user("Sizes?")], tools=[STAT], stream_options={"include_usage": True}
        ) as stream:
            streamed = stream.get_final_completion()

        for reply in (whole, streamed):
            said = reply.choices[0].message
            self.assertEqual((said.reasoning_content, said.content), ("Two lookups.", "Checking."))
            calls = [(each.function.name, json.loads(each.function.arguments)) for each in said.tool_calls]
            self.assertEqual(calls, [("stat", {"path": 'é "a"', "depth": 2}), ("stat", {})])
            self.assertEqual(len({each.id for each in said.tool_calls}), 2)
            self.assertEqual(reply.choices[0].finish_reason, "tool_calls")
            self.assertEqual(reply.usage.prompt_tokens, self.server.count(self.prompt))
            self.assertEqual(reply.usage.completion_tokens, self.server.count(TWO_CALLS) + 1)

    def test_a_name_and_a_long_string_are_streamed_as_they_come(self) -> None:
        self.server.says(call("stat", path="xyz" * 20))
        chunks = self.chat([user("Go")], tools=[STAT], reasoning_effort="none", stream=True)
        pieces = [each.function for chunk in chunks for each in chunk.choices[0].delta.tool_calls or []]
        self.assertEqual((pieces[0].name, pieces[0].arguments), ("stat", ""))
        self.assertGreater(len(pieces), 20)

    def test_every_spelling_of_effort(self) -> None:
        spellings: list[tuple[Any, str | None]] = [
            ({}, "xhigh"),
            ({"reasoning_effort": "minimal"}, "low"),
            ({"reasoning": {"effort": "medium"}}, ""),
            ({"output_config": {"effort": "max"}}, "xhigh"),
            ({"chat_template_kwargs": {"reasoning_effort": "low"}}, "low"),
            ({"thinking": {"type": "enabled", "budget_tokens": 10}}, "xhigh"),
            ({"thinking": {"type": "adaptive"}, "reasoning_effort": "off"}, None),
            ({"thinking": {"type": "disabled"}, "reasoning_effort": "high"}, None),
            ({"thinking": False}, None),
            ({"reasoning": {"enabled": False}}, None),
            ({"enable_thinking": False}, None),
            ({"chat_template_kwargs": {"enable_thinking": False}}, None),
        ]
        for fields, effort in spellings:
            with self.subTest(fields):
                self.chat([user("Q")], extra_body=fields)
                system = f"<|im_start|>system\nEffort: {effort}.<|im_end|>\n" if effort else ""
                closing = "\n</think>\n\n" if effort is None else ""
                turns = "<|im_start|>user\nQ<|im_end|>\n<|im_start|>assistant\n<think>\n"
                self.assertEqual(self.prompt, system + turns + closing)

    def test_every_spelling_of_a_budget_closes_the_thinking(self) -> None:
        names = ["thinking_budget", "thinking_token_budget", "thinking_budget_tokens", "reasoning_budget_tokens"]
        spellings: list[Any] = [{name: 4} for name in names]
        spellings += [{"thinking": {"type": "enabled", "budget_tokens": 4}}, {"reasoning": {"max_tokens": 4}}]
        for fields in spellings:
            with self.subTest(fields):
                for words in ("123456789", "overruled", "\n\nDone."):
                    self.server.says(words)
                said = self.chat([user("Q")], extra_body=fields).choices[0].message
                self.assertEqual((said.reasoning_content, said.content), ("1234", "Done."))

    def test_tool_choice_none_keeps_the_tools_and_makes_no_call(self) -> None:
        self.server.says(call("stat"))
        reply = self.chat([user("Q")], tools=[STAT], tool_choice="none", reasoning_effort="none", temperature=0)
        self.assertIn('"name": "stat"', self.prompt)
        self.assertIsNone(reply.choices[0].message.tool_calls)
        self.assertNotIn("<tool_call>", reply.choices[0].message.content)

    def test_without_parallel_calls_the_first_ends_the_reply(self) -> None:
        self.server.says(TWO_CALLS)
        choice = self.chat([user("Q")], tools=[STAT], parallel_tool_calls=False).choices[0]
        self.assertEqual((len(choice.message.tool_calls), choice.finish_reason), (1, "tool_calls"))

    def test_without_tools_the_tags_reach_the_client(self) -> None:
        self.server.says(call("stat", path="a"))
        self.assertEqual(
            self.chat([user("Q")], reasoning_effort="none").choices[0].message.content, call("stat", path="a")
        )

    def test_a_call_that_was_cut_short_can_be_sent_back(self) -> None:
        self.server.says(call("stat", path="7" * 100))
        choice = self.chat([user("Q")], tools=[STAT], reasoning_effort="none", max_tokens=60).choices[0]
        self.assertEqual(choice.finish_reason, "length")
        self.chat([user("Q"), choice.message, result(choice.message.tool_calls[0].id, "Bad JSON.")], tools=[STAT])
        self.assertIn("777\n</parameter>", self.prompt)

    def test_a_call_and_its_result_may_be_null(self) -> None:
        calls = [{"id": "a", "type": "function", "function": {"name": "stat", "arguments": "null"}}]
        self.chat([user("Q"), {"role": "assistant", "tool_calls": calls}, {**result("a", ""), "content": None}])
        self.assertIn(call("stat") + "<|im_end|>\n<|im_start|>user\n<tool_response>\n\n</tool_response>", self.prompt)

    def test_half_an_emoji_becomes_a_replacement_character(self) -> None:
        for sent, read in (
            ("a\ud83d", "a\ufffd"),
            ("\ude00\ud83d\n", "\ufffd\ufffd\n"),
            ("\ud83d\U0001f600\ude00", "\ufffd\U0001f600\ufffd"),
            ("\\ud83d", "\\ud83d"),
        ):
            calls = [{"id": "a", "function": {"name": "stat", "arguments": json.dumps({"path": sent})}}]
            history = [user("Q"), {"role": "assistant", "tool_calls": calls}, result("a", f"<{sent}>")]
            self.server.post("/v1/chat/completions", {"messages": history})
            self.assertIn(call("stat", path=read), self.prompt)
            self.assertIn(f"<{read}>", self.prompt)

    def test_what_cannot_be_served_is_skipped_and_logged(self) -> None:
        image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
        sound = {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}
        self.chat([user([{"type": "text", "text": "See "}, image, sound])], tools=[STAT, {"type": "web_search"}])
        self.assertIn("See [image left out: this server reads only text][audio left out", self.prompt)
        self.chat([user([sound])])
        self.assertIn("images are left out", self.server.log())
        self.assertIn("input_audio, web_search", self.server.log())
        self.assertEqual(self.server.log().count("input_audio"), 1)

    def test_refusals(self) -> None:
        refused: list[tuple[Any, str]] = [
            ({"tool_choice": "required"}, "tool_choice"),
            ({"tools": [STAT], "tool_choice": {"type": "function", "function": {"name": "other"}}}, "tool_choice"),
            ({"tools": [function("a>b", {})]}, "tools"),
            ({"tools": [function("a", {"description": "x" * 2**20})]}, "tools[0].function.parameters"),
            ({"response_format": {"type": "yaml"}}, "response_format.type"),
            ({"reasoning_effort": "great"}, "reasoning_effort"),
        ]
        for fields, place in refused:
            with self.subTest(place), self.assertRaises(openai.BadRequestError) as caught:
                self.chat([user("Q")], **fields)
            self.assertEqual(caught.exception.param, place)
