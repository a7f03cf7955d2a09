#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <utility>

#include "chat/conversation.h"
#include "chat/recent_map.h"
#include "engine/request.h"
#include "server/image_options.h"

namespace varve {

inline constexpr int kMaxImages = 1000;  // in one request

/// Takes requests' images from their addresses to what the engine reads. Any number of threads may share one. Its
/// methods throw RequestError, and HttpError soon after `running` turns false.
class ImageReader {
 public:
  explicit ImageReader(std::optional<Sight> sight, std::function<bool()> running = {})
      : sight_(std::move(sight)), running_(std::move(running)) {}

  bool sees() const { return sight_.has_value(); }

  /// Fetches and measures each image, and decodes the new ones of tools, as far as `context` holds them. One that the
  /// model cannot be shown becomes a note, and so does a tool's that cannot be used.
  void open(Conversation& conversation, int context);

  /// Decodes those that are new, so that a damaged one is refused here and the engine's thread is spared the work. The
  /// others are likely to be in the prompt cache.
  void decode_new(Request& request);

 private:
  static constexpr std::size_t kRememberedBytes = std::size_t{4} << 20;

  void decode_if_new(std::shared_ptr<const PromptImage>& image);
  void check_running() const;

  std::optional<Sight> sight_;
  std::function<bool()> running_;
  RecentMap<bool> sound_{kRememberedBytes};  // by digest
  std::mutex decoding_;                      // a large image takes hundreds of MiB meanwhile
};

}  // namespace varve
