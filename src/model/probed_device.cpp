#include "model/probed_device.h"

namespace varve {

template <class T>
std::vector<T> ProbedDevice::fetch(const T* address, int rows, int width) {
  std::vector<T> values(static_cast<std::size_t>(rows) * width);
  device_.download(values.data(), address, values.size() * sizeof(T));
  return values;
}

template <class T, class Look>
void ProbedDevice::expose(T* address, int rows, int width, const Look& look) {
  std::vector<T> values = fetch(address, rows, width);
  look(std::span(values));
  device_.upload(address, values.data(), values.size() * sizeof(T));
}

void ProbedDevice::show(const char* output, float* address, int rows, int width, std::span<const float> before) {
  expose(address, rows, width,
         [&](std::span<float> values) { probe_.on_values({stage_, output, layer_, rows}, values, before); });
}

template <class Issue>
void ProbedDevice::update(const Residual& residual, bool changes, const Issue& issue) {
  if (!changes) return issue();
  const int width = residual.streams * residual.width;
  const std::vector<float> before = fetch(residual.values, residual.rows, width);
  issue();
  show("residual", residual.values, residual.rows, width, before);
}

void ProbedDevice::begin_stage(const char* stage) {
  stage_ = stage;
  device_.begin_stage(stage);
}

void ProbedDevice::project(const Project& op) {
  device_.project(op);
  for (const Projection& part : std::span(op.parts, op.count)) show("products", part.out, op.rows, part.weights.rows);
}

void ProbedDevice::swiglu(const SwiGlu& op) {
  device_.swiglu(op);
  show("hidden", op.out, op.rows, op.width);
}

void ProbedDevice::copy_rows(const CopyRows& op) {
  device_.copy_rows(op);
  show("copies", op.out, op.rows, op.copies * op.width);
}

void ProbedDevice::residual_write(const ResidualWrite& op) {
  update(op.residual, op.output.values != nullptr, [&] { device_.residual_write(op); });
}

void ProbedDevice::norm_read(const NormRead& op) {
  update(op.residual, op.pending.values != nullptr, [&] { device_.norm_read(op); });
  show("output", op.out, op.residual.rows, op.residual.width);
}

void ProbedDevice::hyper_read(const HyperRead& op) {
  update(op.residual, op.pending.values != nullptr, [&] { device_.hyper_read(op); });
  show("output", op.out, op.residual.rows, op.residual.width);
  if (op.weights.inject.rows > 0) show("stream weights", op.stream_weights, op.residual.rows, op.residual.streams);
}

void ProbedDevice::delta_net(const DeltaNet& op) {
  device_.delta_net(op);
  show("output", op.out, op.batch.rows, op.value_heads * kDeltaHeadSize);
}

void ProbedDevice::select_blocks(const SelectBlocks& op) {
  device_.select_blocks(op);
  const OpSite site{stage_, "blocks", layer_, op.batch.rows};
  expose(op.blocks, op.batch.rows, op.budget,
         [&](std::span<std::int32_t> blocks) { probe_.on_blocks(site, op, blocks); });
}

void ProbedDevice::attend(const Attend& op) {
  device_.attend(op);
  show("output", op.out, op.batch.rows, op.heads * op.kv.head_size);
}

void ProbedDevice::ngram_mix(const NgramMix& op) {
  update(op.residual, true, [&] { device_.ngram_mix(op); });
}

void ProbedDevice::route(const RouteRows& op) {
  device_.route(op);
  const OpSite site{stage_, "routes", layer_, op.rows};
  expose(op.routes, op.rows, op.used, [&](std::span<Route> routes) { probe_.on_routes(site, op, routes); });
}

void ProbedDevice::experts(const Experts& op) {
  device_.experts(op);
  show("output", op.out, op.rows, op.shared.down.rows);
}

}  // namespace varve
