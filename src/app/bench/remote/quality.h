#pragma once

#include <span>

#include "app/bench/remote/questions.h"
#include "app/bench/remote/session.h"

namespace varve::bench {

// Each adds a section to the report.

void score_questions(Session& session, std::span<const Question> questions);

/// At each size, one document with codes at five depths, and a question about each.
void score_recall(Session& session);

}  // namespace varve::bench
