"""A request costs what changed in it, whatever clients do to their histories."""

import json
from typing import Any

from harness import END, ClientTest, call, filler, function, result, schema, thought, user

SAVE = function("save", schema(path="string", body="string", scale="number"))
RESULTS = "<|im_start|>user\n<tool_response>"


def cached(reply: Any) -> int:
    return int(reply.usage.prompt_tokens_details.cached_tokens)


class PromptCache(ClientTest):
    def test_a_billing_line_changes_nothing(self) -> None:
        def line(n: int) -> str:
            return f"x-anthropic-billing-header: cc_version=2.1.150.a{n}; cc_entrypoint=cli; cch={n};"

        def blocks(*texts: str) -> list[Any]:
            return [{"type": "text", "text": text} for text in texts]

        self.server.says("Yes.")
        first = self.message([user("One?")], system=blocks(line(11), filler(4000)))
        history = [user("One?"), {"role": "assistant", "content": first.content}, user("Two?")]
        second = self.message(history, system=blocks(line(22), filler(4000)))
        self.assert_read_from(second.usage.cache_read_input_tokens, "<|im_start|>user")
        for system in (line(33) + "\n" + filler(4000), filler(4000)):
            self.message(history, system=system)
            self.assertEqual(self.prompt, self.server.prompts[1])
        self.assertIn(filler(4000).strip(), self.prompt)

    def test_notes_in_the_middle_stay_where_they_are(self) -> None:
        fields: Any = {"tools": [SAVE], "extra_body": {"chat_template_kwargs": {"preserve_thinking": False}}}
        for role in ("system", "developer"):
            history = [{"role": role, "content": filler(1000)}, user(role)]
            for step in range(5):
                self.server.says(thought(f"Step {step}.", call("save", path="a")))
                reply = self.chat(history, **fields)
                if step > 0:
                    self.assert_read_from(cached(reply), RESULTS)
                    self.assertIn(f"<|im_start|>user\nBudget left: {step - 1}<|im_end|>", self.prompt)
                    self.assertIn("Step 0.", self.prompt)
                said = reply.choices[0].message
                history += [
                    said,
                    result(said.tool_calls[0].id, "ok"),
                    {"role": role, "content": f"Budget left: {step}"},
                ]

    def test_notes_in_the_middle_of_the_other_dialects(self) -> None:
        self.message([user("Q"), {"role": "assistant", "content": "A"}, {"role": "system", "content": "Note"}])
        self.response([user("Q"), {"role": "assistant", "content": "A"}, {"role": "developer", "content": "Note"}])
        for prompt in self.server.prompts:
            self.assertIn("A<|im_end|>\n<|im_start|>user\nNote<|im_end|>", prompt)

    def test_a_reply_that_comes_back_changed(self) -> None:
        start = [user(filler(8000))]
        # Odd spacing, and a token boundary within a word.
        pieces = [
            "T",
            "h",
            "e",
            " ",
            "t",
            "h",
            "e",
            "\n\n</think>\n",
            call("save", path="a", body=filler(1000), scale="1.0"),
        ]
        self.server.says(*pieces)
        first = self.chat(start, tools=[SAVE])
        said = first.choices[0].message.model_dump(exclude_none=True)

        def follow(**changes: Any) -> Any:
            return self.chat([*start, {**said, **changes}, result("a", "ok")], tools=[SAVE])

        def saving(**arguments: Any) -> list[Any]:
            text = json.dumps(arguments, sort_keys=True, separators=(",", ":"))
            return [{"id": "a", "type": "function", "function": {"name": "save", "arguments": text}}]

        all_but_the_end = first.usage.total_tokens - 1
        self.assertGreaterEqual(cached(follow()), all_but_the_end)
        self.assertIn("".join(pieces) + END, self.prompt)
        self.assertGreaterEqual(
            cached(follow(tool_calls=saving(path="a", body=filler(1000), scale=1))), all_but_the_end
        )
        inline = follow(reasoning_content=None, content="<think>The the</think>")
        self.assertGreaterEqual(cached(inline), all_but_the_end)

        self.assertEqual(
            cached(follow(reasoning_content=None)), first.usage.prompt_tokens - self.server.count("<think>\n")
        )
        self.assertNotIn("The the", self.prompt)
        self.assertIn("a reply's thinking was dropped, in turn 3", self.server.log())
        follow(tool_calls=saving(path="edited"))
        self.assertIn("edited", self.prompt)

    def test_a_new_query_that_rewrites_the_last_task(self) -> None:
        for thinking in (True, False):
            options = {"chat_template_kwargs": {"preserve_thinking": False, "enable_thinking": thinking}}
            history = [{"role": "system", "content": filler(8000)}, user(filler(4000))]
            for step in range(41):
                answer = call("save", path=str(step)) if step < 40 else "Done."
                self.server.says(thought("Hm.", answer) if thinking else answer)
                said = self.chat(history, tools=[SAVE], extra_body=options).choices[0].message
                history += [said, *(result(each.id, "ok") for each in said.tool_calls or [])]
            reply = self.chat([*history, user("Second?")], tools=[SAVE], extra_body=options)
            self.assertEqual(self.prompt.count("<think>"), 1)
            self.assert_read_from(cached(reply), "<tool_call>\n<function=save>\n<parameter=path>\n0\n")

    def test_side_requests_leave_a_conversation_cached(self) -> None:
        self.server.says(thought("Hm.", "Yes."))
        said = self.chat([user(filler(20000))]).choices[0].message
        for number in range(30):
            self.chat([user(f"Title {number}: " + filler(200))])
        self.assert_read_from(cached(self.chat([user(filler(20000)), said, user("Next?")])), "<think>\nHm.")

    def test_a_safety_check_does_not_think_and_keeps_its_own_prefix(self) -> None:
        history = [user(filler(8000))]
        for step in range(3):
            self.server.says(thought("Hm.", "Go on."))
            turn = self.message(history, thinking={"type": "adaptive"})
            if step > 0:
                self.assert_read_from(turn.usage.cache_read_input_tokens, "<|im_start|>user")
            history += [{"role": "assistant", "content": turn.content}, user("More.")]

            self.server.says("yes")
            check = self.message([user(f"Is command {step} safe?")], system="Judge.\n" + filler(3000), max_tokens=64)
            self.assertEqual([(block.type, block.text) for block in check.content], [("text", "yes")])
            if step > 0:
                self.assert_read_from(check.usage.cache_read_input_tokens, "<|im_start|>user")

    def test_tools_are_kept_when_the_system_text_or_their_order_changes(self) -> None:
        tools = [function(name, schema(), description=filler(1000)) for name in "abc"]
        self.chat([{"role": "system", "content": "Monday.\n" + filler(1000)}, user("Q")], tools=tools)
        reply = self.chat([{"role": "system", "content": "Friday.\n" + filler(1000)}, user("Q")], tools=tools[::-1])
        self.assert_read_from(cached(reply), "Friday")
        self.assertIn("the system text changed", self.server.log())
        self.assertNotIn("Friday", self.server.log())
