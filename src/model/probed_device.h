#pragma once

#include <vector>

#include "model/probe.h"
#include "ops/device.h"

namespace varve {

/// Passes ops on to a device, and shows their outputs to a probe. Only for passes without a key.
class ProbedDevice final : public Device {
 public:
  ProbedDevice(Device& device, Probe& probe) : device_(device), probe_(probe) {}

  void begin_layer(int layer) { layer_ = layer; }

  std::string name() const override { return device_.name(); }
  KvType kv_type() const override { return device_.kv_type(); }
  void upload(void* to, const void* from, std::size_t bytes) override { device_.upload(to, from, bytes); }
  void download(void* to, const void* from, std::size_t bytes) override { device_.download(to, from, bytes); }
  void copy(void* to, const void* from, std::size_t bytes) override { device_.copy(to, from, bytes); }
  void zero(void* to, std::size_t bytes) override { device_.zero(to, bytes); }
  void* allocate_mapped(std::size_t bytes) override { return device_.allocate_mapped(bytes); }
  std::size_t scratch_bytes(const Pass& pass) override { return device_.scratch_bytes(pass); }
  void run(const Pass& pass, std::span<std::uint8_t> scratch) override { device_.run(pass, scratch); }
  void hold_scratch(std::size_t bytes) override { device_.hold_scratch(bytes); }
  void begin_stage(const char* stage) override;

  void project(const Project& op) override;
  void swiglu(const SwiGlu& op) override;
  void copy_rows(const CopyRows& op) override;
  void residual_write(const ResidualWrite& op) override;
  void norm_read(const NormRead& op) override;
  void hyper_read(const HyperRead& op) override;
  void delta_net(const DeltaNet& op) override;
  void select_blocks(const SelectBlocks& op) override;
  void attend(const Attend& op) override;
  void ngram_mix(const NgramMix& op) override;
  void route(const RouteRows& op) override;
  void experts(const Experts& op) override;
  void sample(const Sample& op) override { device_.sample(op); }

 private:
  template <class T>
  std::vector<T> fetch(const T* address, int rows, int width);
  template <class T, class Look>
  void expose(T* address, int rows, int width, const Look& look);

  void show(const char* output, float* address, int rows, int width, std::span<const float> before = {});
  /// Runs an op that adds to the residual, if `changes`, and shows the sum.
  template <class Issue>
  void update(const Residual& residual, bool changes, const Issue& issue);

  Device& device_;
  Probe& probe_;
  const char* stage_ = "";
  int layer_ = 0;
};

}  // namespace varve
