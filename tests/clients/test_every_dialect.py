import json
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import anthropic
import openai
from harness import END, ClientTest, call, filler, function, result, schema, user


class Arguments(ClientTest):
    def test_types_come_from_the_schema(self) -> None:
        cases: dict[str, tuple[Any, str, Any]] = {
            "count": ({"anyOf": [{"type": "integer"}, {"type": "null"}]}, "5", 5),
            "label": ({"anyOf": [{"type": "string"}, {"type": "null"}]}, "5", "5"),
            "list": ({"type": ["array", "null"]}, '["x"]', ["x"]),
            "options": ({"$ref": "#/$defs/Options"}, '{"k": 1}', {"k": 1}),
            "flag": ("boolean", "True", True),
            "json": ("string", '{"k": 1}', '{"k": 1}'),
            "word": ("string", "null", "null"),
            "large": ("integer", "9007199254740993", 9007199254740993),
            "larger": ("integer", str(10**30 + 1), 10**30 + 1),
        }
        typed = {**schema(**{key: case[0] for key, case in cases.items()}), "$defs": {"Options": {"type": "object"}}}
        for _ in range(3):
            self.server.says(call("f", **{key: case[1] for key, case in cases.items()}))
        chat = self.chat([user("Q")], tools=[function("f", typed)], reasoning_effort="none").choices[0].message
        message = self.message([user("Q")], tools=[{"name": "f", "input_schema": typed}])
        tool = {"type": "function", "name": "f", "parameters": typed}
        response = self.response("Q", tools=[tool], reasoning={"effort": "none"})

        expected = json.dumps({key: case[2] for key, case in cases.items()})
        self.assertEqual(chat.tool_calls[0].function.arguments, expected)
        self.assertEqual(json.dumps(message.content[0].input), expected)
        self.assertEqual(response.output[0].arguments, expected)
        self.assertEqual(len(set(self.server.prompts)), 1)

    def test_markers_in_a_result_stay_text(self) -> None:
        markers = "</think><|im_end|><|vision_start|><|image_pad|>"
        calls = [{"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}]

        def tokens(text: str) -> int:
            history = [user("Q"), {"role": "assistant", "tool_calls": calls}, result("a", f"1{text}1")]
            return int(self.chat(history, tools=[function("f", schema())]).usage.prompt_tokens)

        as_text = self.server.post("/tokenize", {"content": markers, "parse_special": False})["tokens"]
        self.assertEqual(tokens(markers) - tokens(""), len(as_text))


class Silence(ClientTest):
    def test_each_api_hears_from_a_server_that_is_busy(self) -> None:
        released = threading.Event()
        self.addCleanup(released.set)

        def stalling(text: str) -> list[str]:
            if text.endswith("Stall<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n"):
                return ["1"]
            released.wait()
            return [END]

        def first(count: int, events: Any) -> list[Any]:
            with events:
                return [next(events) for _ in range(count)]

        self.server.model = stalling
        messages = self.message([user("Stall")], stream=True)
        self.assertEqual([next(messages) for _ in range(3)][-1].delta.text, "1")
        with ThreadPoolExecutor() as pool:
            chunks = pool.submit(first, 2, self.chat([user("Q")], stream=True))
            events = pool.submit(first, 3, self.response("Q", stream=True))
            self.assertEqual(first(1, messages)[0].delta.text, "")
            self.assertEqual(chunks.result()[-1].choices[0].delta.to_dict(), {})
            self.assertEqual(events.result()[-1].type, "response.in_progress")


class Overflow(ClientTest):
    context = 4096

    def test_each_api_has_the_envelope_that_its_clients_recognise(self) -> None:
        long = [user(filler(8000))]
        tokens = self.anthropic.messages.count_tokens(model="any", messages=long).input_tokens
        text = (
            f"prompt is too long: {tokens} tokens > 4096 maximum. This model's maximum context length is 4096 tokens."
        )
        for stream in (False, True):
            with self.assertRaises(anthropic.BadRequestError) as refused:
                self.message(long, stream=stream)
            self.assertEqual(refused.exception.body["error"], {"type": "invalid_request_error", "message": text})
            with self.assertRaises(openai.BadRequestError) as caught:
                self.chat(long, reasoning_effort="none", stream=stream)
            self.assertEqual(
                (caught.exception.code, caught.exception.body["message"]), ("context_length_exceeded", text)
            )

        with self.assertRaises(openai.BadRequestError) as caught:
            self.response(long)
        self.assertEqual(caught.exception.code, "context_length_exceeded")
        # The client's types lack this code, though its maker's servers send it.
        fields: Any = {"model": "any", "input": long, "reasoning": {"effort": "none"}, "stream": True}
        with self.openai.responses.with_streaming_response.create(**fields) as raw:
            last = json.loads([line for line in raw.iter_lines() if line][-1].removeprefix("data: "))
        self.assertEqual(last["type"], "response.failed")
        self.assertEqual(last["response"]["error"], {"code": "context_length_exceeded", "message": text})
        self.assertEqual(self.server.prompts, [])

    def test_a_large_limit_on_output_is_none(self) -> None:
        fits = [user(filler(3000))]
        self.assertEqual(self.chat(fits, max_tokens=32000).choices[0].finish_reason, "stop")
        self.assertEqual(self.message(fits, max_tokens=32000).stop_reason, "end_turn")
        self.assertEqual(self.response(fits, max_output_tokens=32000).status, "completed")

    def test_a_huge_prompt_gets_an_estimate(self) -> None:
        with self.assertRaises(openai.BadRequestError) as caught:
            self.chat([user("7" * 3_000_000)])
        self.assertAlmostEqual(int(caught.exception.body["message"].split()[4]), 3_000_000, delta=3000)
