#include "engine/image_rows.h"

#include <algorithm>

namespace varve {

void ImageRows::fill_in(TokenRun& run, int start, PromptImages images, const Encode& encode) {
  const int end = start + run.rows();
  encoded_.erase(encoded_.begin(), encoded_.upper_bound(start));
  embeddings_.clear();
  for (const auto& image : images) {
    const int first = std::max(start, image->first), rows = std::min(end, image->end()) - first;
    if (rows <= 0) continue;
    std::vector<float>& values = encoded_[image->end()];
    if (values.empty()) values = encode(image->draw());
    const std::size_t width = values.size() / image->tokens();
    embeddings_.push_back({first - start, std::span(values).subspan((first - image->first) * width, rows * width)});
  }
  if (embeddings_.empty()) return;
  place(start, end, images);
  run.positions = positions_;
  run.embeddings = embeddings_;
}

void ImageRows::place(int start, int end, PromptImages images) {
  positions_.clear();
  int lag = 0;  // of the position behind the index
  auto next = images.begin();
  for (int index = start; index < end; ++index) {
    for (; next != images.end() && (*next)->end() <= index; ++next) lag += (*next)->tokens() - (*next)->extent();
    if (next == images.end() || index < (*next)->first) {
      positions_.push_back({index - lag, index - lag, index - lag});
    } else {
      const PromptImage& image = **next;
      const int corner = image.first - lag, token = index - image.first;
      positions_.push_back({corner, corner + token / image.columns, corner + token % image.columns});
    }
  }
}

}  // namespace varve
