#pragma once

#include <memory>
#include <vector>

#include "format/model_file.h"
#include "format/picture.h"
#include "model/vision/config.h"

namespace varve {

namespace cpu {
class WorkerPool;
}

class Device;
class Residence;
struct VisionWeights;

/// Turns pictures into rows of the text model. Between pictures it holds no memory on the device, and no weights.
class VisionEncoder {
 public:
  /// Checks the file's tensors, and throws Error. The residences and the pool outlive it. A picture for which
  /// `residence` has no room goes to `fallback`, if there is one.
  VisionEncoder(ModelFile file, Residence& residence, cpu::WorkerPool& pool, Residence* fallback = nullptr);
  ~VisionEncoder();

  const ModelFile& file() const { return file_; }
  const VisionConfig& config() const { return config_; }
  /// Where it runs while there is room.
  Device& device() const;

  /// The most that a picture of so many tokens borrows on a device.
  static std::size_t workspace_bytes(const VisionConfig& config, int tokens);

  /// The picture's sides are multiples of `token_pixels`. Returns [its tokens in reading order, output_width].
  /// It is called between the model's passes, and overwrites their workspace. Throws OutOfMemory.
  std::vector<float> encode(const Picture& picture);

 private:
  std::vector<float> encode_in(Residence& residence, const Picture& picture);

  ModelFile file_;
  VisionConfig config_;
  std::unique_ptr<const VisionWeights> weights_;
  Residence& residence_;
  Residence* fallback_;
  cpu::WorkerPool& pool_;
};

}  // namespace varve
