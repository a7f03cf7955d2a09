#pragma once

#include "engine/sampling.h"

namespace varve {

class Metadata;

enum class ReplyKind { kRawText, kChat, kThinkingChat };

/// What a request gets for the settings that it leaves out: the file's `general.sampling.*`; failing those, in a chat,
/// the makers' advice. A Qwen file's keys are meant for thinking, so a chat without it gets the advice alone.
Sampling default_sampling(const Metadata& metadata, ReplyKind kind);

std::uint64_t random_seed();

}  // namespace varve
