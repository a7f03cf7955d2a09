#pragma once

#include <string>

#include "chat/conversation.h"
#include "text/jinja/value.h"
#include "text/tokenizer.h"

namespace varve {

inline constexpr std::string_view kImagePad = "<|image_pad|>";

/// The variables that a chat template expects, in a shape that the strictest templates accept, and with all of the
/// request's text quoted (Tokenizer::quote). Throws RequestError.
///
/// - The leading system messages become one. A later one becomes a user turn where it stands, or after the tool
///   results that it interrupts, and does not count as a new query.
/// - Tool results are put in the order of their calls, since templates show no ids.
/// - An image becomes one kImagePad between its two markers, as the makers' template writes it.
/// - A `<think>` block that opens an assistant's text becomes its reasoning.
jinja::Mapping template_variables(const Conversation& conversation, const Tokenizer& tokenizer);

/// In the order in which those variables show them.
std::vector<const ShownImage*> images_in(const Conversation& conversation);

/// Takes out of a template's output what template_variables() put in for the template's eyes only.
std::string without_disguises(std::string_view rendered);

}  // namespace varve
