"""A scripted model that breaks the format is overruled."""

import json
from typing import Any

import openai
from harness import ClientTest, call, function, schema, thought, user

COLOUR = {**schema(colour={"enum": ["red", "green"]}), "required": ["colour"], "additionalProperties": False}
FITTING = ({"colour": "red"}, {"colour": "green"})


class Formats(ClientTest):
    def test_an_answer_fits_its_schema_in_every_dialect(self) -> None:
        named = {"name": "c", "schema": COLOUR}
        for _ in range(3):
            self.server.says("Blue.")
        chat = self.chat(
            [user("Q")], reasoning_effort="none", response_format={"type": "json_schema", "json_schema": named}
        )
        message = self.message([user("Q")], output_config={"format": {"type": "json_schema", "schema": COLOUR}})
        response = self.response("Q", reasoning={"effort": "none"}, text={"format": {"type": "json_schema", **named}})
        for text in (chat.choices[0].message.content, message.content[0].text, response.output_text):
            self.assertIn(json.loads(text), FITTING)

    def test_thinking_is_free_and_a_fitting_answer_is_untouched(self) -> None:
        self.server.says(thought("Not JSON.", '{"a": [1]}'))
        said = self.chat([user("Q")], response_format={"type": "json_object"}).choices[0].message
        self.assertEqual((said.reasoning_content, said.content), ("Not JSON.", '{"a": [1]}'))

    def test_a_forced_call_follows_thinking_that_a_budget_ends(self) -> None:
        tools = [function("other", schema()), function("paint", COLOUR, strict=True)]
        self.server.says("123456789")
        choice: Any = {"type": "function", "function": {"name": "paint"}}
        reply = self.chat([user("Q")], tools=tools, tool_choice=choice, extra_body={"thinking_budget": 4}).choices[0]
        (made,) = reply.message.tool_calls
        self.assertEqual((reply.message.reasoning_content, reply.finish_reason), ("1234", "tool_calls"))
        self.assertEqual(made.function.name, "paint")
        self.assertIn(json.loads(made.function.arguments), FITTING)

    def test_a_call_can_be_required_in_the_other_dialects(self) -> None:
        choice = {"type": "any", "disable_parallel_tool_use": True}
        tool = {"name": "paint", "strict": True}
        message = self.message([user("Q")], tools=[{**tool, "input_schema": COLOUR}], tool_choice=choice)
        self.assertIn(message.content[-1].input, FITTING)
        tools = [{**tool, "type": "function", "parameters": COLOUR}]
        response = self.response(
            "Q", tools=tools, tool_choice="required", parallel_tool_calls=False, reasoning={"effort": "none"}
        )
        self.assertIn(json.loads(response.output[-1].arguments), FITTING)

    def test_a_strict_tool_gets_only_what_its_schema_allows(self) -> None:
        self.server.says("Sure.\n\n" + call("paint", colour="blue"))
        tools = [function("paint", COLOUR, strict=True)]
        said = self.chat([user("Q")], tools=tools, reasoning_effort="none").choices[0].message
        self.assertEqual(said.content, "Sure.")
        self.assertIn(json.loads(said.tool_calls[0].function.arguments), FITTING)

    def test_only_the_allowed_tools_are_called(self) -> None:
        tools = [function("erase", schema()), function("paint", COLOUR)]

        def called(*allowed: str) -> list[str]:
            self.server.says(call("erase"))
            listed = [{"type": "function", "function": {"name": name}} for name in allowed]
            choice: Any = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": listed}}
            reply = self.chat([user("Q")], tools=tools, tool_choice=choice, reasoning_effort="none", max_tokens=60)
            return [made.function.name for made in reply.choices[0].message.tool_calls or []]

        self.assertEqual(called("erase"), ["erase"])
        self.assertEqual(called("paint"), ["paint"])
        self.assertEqual(called(), [])

    def test_a_schema_that_cannot_be_enforced_is_refused_only_if_it_is_strict(self) -> None:
        def answer(strict: bool) -> str:
            named = {"name": "c", "schema": {"type": "array", "uniqueItems": True}, "strict": strict}
            wanted = {"type": "json_schema", "json_schema": named}
            return str(
                self.chat([user("Q")], response_format=wanted, reasoning_effort="none").choices[0].message.content
            )

        self.server.says("[1, 2]")
        self.assertEqual(answer(strict=False), "[1, 2]")
        with self.assertRaises(openai.BadRequestError) as caught:
            answer(strict=True)
        self.assertEqual(caught.exception.param, "response_format")
