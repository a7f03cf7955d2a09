#pragma once

#include <string>
#include <vector>

#include "server/chat_request.h"
#include "server/json_field.h"

// The parts of a conversation that every dialect spells alike, or may. Each throws RequestError.

namespace varve {

inline constexpr std::size_t kMaxTools = 4096;
inline constexpr std::size_t kMaxSchemaBytes = std::size_t{1} << 20;

/// Every spelling of whether to think, how hard and how long, and the template's own variables.
void read_thinking(const Field& body, ChatRequest& chat);

Role read_role(const Field& field);

/// Notes for the log that something of this type is left out.
void skip(const Field& type, ChatRequest& chat);

/// Adds one part to a message: text or an image. Of a sound or a file, the model is told that it was left out.
void read_part(const Field& part, Message& read, ChatRequest& chat);
/// A string, or an array of parts.
void read_parts(const Field& content, Message& read, ChatRequest& chat);

/// A string that holds a JSON object, or the object itself.
std::string read_arguments(const Field& arguments);
std::string read_schema(const Field& schema);

/// Adds a tool in the shape that templates expect. `schema` is JSON, or empty.
Tool& add_tool(ChatRequest& chat, const std::string& name, const std::string& description, const std::string& schema);
/// From an object with `name`, `description` and `strict`. `prefix` goes before the name.
Tool& add_function(ChatRequest& chat, const Field& function, const Field& schema, const std::string& prefix = "");

/// `tool_choice` and `parallel_tool_calls`.
ToolChoice read_tool_choice(const Field& body);

/// `response_format`, or its like: text, any JSON object, or a schema.
void read_answer_format(const Field& format, ChatRequest& chat);

}  // namespace varve
