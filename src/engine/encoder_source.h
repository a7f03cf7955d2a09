#pragma once

#include <optional>
#include <string>

#include "format/model_file.h"
#include "model/config.h"
#include "tiers/plan.h"

namespace varve {

inline constexpr int kUsualMostImageTokens = 4096;
inline constexpr int kMaxImageTokens = 16384;  // the makers' own bound

/// The file of a model's image encoder, or why it has none.
struct EncoderSource {
  std::optional<ModelFile> file;
  std::string lack;
};

/// Unless `choice` names one, looks for mmproj files in the model's folder and the one above, and takes the one that
/// fits whose name is most like the model's. Throws Error if a file that is named does not fit.
EncoderSource find_encoder(const ModelFile& model, const ModelConfig& config, const FileChoice& choice);

/// Its line in a plan.
Choice describe_encoder(const EncoderSource& source, const PlanOptions& options);

}  // namespace varve
