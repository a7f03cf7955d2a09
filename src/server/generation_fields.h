#pragma once

#include "server/generation.h"
#include "server/json_field.h"

namespace varve {

/// Sampling, stop strings, the limit on tokens and `stream`, under their names in any dialect. Throws RequestError.
void read_generation_fields(const Field& body, const Tokenizer& tokenizer, GenerationRequest& generation);

}  // namespace varve
