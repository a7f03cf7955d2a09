#pragma once

#include <gmock/gmock.h>

#include <filesystem>

#include "gpu/cards.h"
#include "gpu/code_objects.h"
#include "platform/dynamic_library.h"
#include "stub/stub_machine.h"
#include "support/files.h"

namespace varve::testing {

/// The stub as the only runtime, in a program that has kernels for gfx1100 and gfx1201 and for no real card.
class OnStubRuntime : public ::testing::Test {
 protected:
  void SetUp() override {
    static constexpr std::uint8_t kImage[] = {0x7f, 'E', 'L', 'F'};
    gpu::code_objects() = {{"gfx1100", kImage}, {"gfx1201", kImage}};
    stub_ = {};
  }
  void TearDown() override { EXPECT_EQ(stub_.held, 0) << "all that the runtime gave is given back"; }

  const std::filesystem::path file_ = std::filesystem::canonical(VARVE_HIP_STUB);
  const std::vector<std::string> lib_dirs_{file_.parent_path().string()};
  StubMachine& stub_ = *DynamicLibrary(file_.string()).function<StubMachine*()>("stub_machine")();
  const TemporaryFolder folder_;
};

/// What `job` logs.
template <class Job>
std::string log_of(const Job& job) {
  ::testing::internal::CaptureStderr();
  job();
  return ::testing::internal::GetCapturedStderr();
}

}  // namespace varve::testing
