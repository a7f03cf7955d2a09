#pragma once

#include <map>
#include <string>
#include <string_view>

#include "server/chat_request.h"
#include "server/json_field.h"

namespace varve {

/// Opens our `encrypted_content`, of which the rest is the thinking as it is.
inline constexpr std::string_view kOwnReasoning = "varve1:";

/// A tool as the client knows it. To the model each is a function with one flat name.
struct ClientTool {
  std::string group;  // its namespace, if any
  std::string name;
  bool free_form = false;  // it takes one text, not arguments
};

/// What a reply in the Responses dialect needs to know of its request.
struct ResponsesSettings {
  std::map<std::string, ClientTool> tools;  // by flat name
  bool encrypted_reasoning = false;
  std::string echoed;  // a JSON object of the fields that a response repeats
};

struct ResponsesRequest {
  ChatRequest chat;
  ResponsesSettings settings;
};

/// Throws RequestError.
ResponsesRequest read_responses_request(const Field& body);

}  // namespace varve
