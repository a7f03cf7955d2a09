#pragma once

#include "model/harness.h"
#include "tiers/host_residence.h"

namespace varve::testing {

/// A tiny model on a device of the test's own, which watches or spoils its ops.
template <class OwnDevice>
struct ModelOn {
  explicit ModelOn(const Tiny& tiny) : file(ModelFile::open(path_of(tiny).value())) {}

  const ModelFile file;
  cpu::WorkerPool pool{2};
  OwnDevice device;
  HostResidence residence{device, pool, TestModel::kMemoryBytes};
  const StagePlace place{.layers = {0, read_config(file).layers()}, .residence = &residence};
  Model model{file, {&place, 1}, pool};
};

}  // namespace varve::testing
