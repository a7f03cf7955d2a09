#include "platform/child_process.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <mutex>

#include "base/error.h"
#include "platform/windows/system.h"

namespace varve {
namespace {

constexpr DWORD kPipeBytes = 1 << 16;
constexpr UINT kKilled = 128 + 9;  // as on Linux

void check(bool succeeded) {
  if (!succeeded) fail("{}", windows_reason());
}

struct Pipe {
  Pipe() {
    HANDLE from = nullptr, to = nullptr;
    check(CreatePipe(&from, &to, nullptr, kPipeBytes));
    reader = owned(from);
    writer = owned(to);
  }

  Handle reader, writer;
};

/// Null if there is nothing to copy.
Handle inheritable(HANDLE handle) {
  HANDLE copy = nullptr;
  DuplicateHandle(GetCurrentProcess(), handle, GetCurrentProcess(), &copy, 0, TRUE, DUPLICATE_SAME_ACCESS);
  return owned(copy);
}

/// So that the C runtime reads it back as one word. Backslashes are special only before a quote.
std::string as_one_word(const std::string& word) {
  if (!word.empty() && word.find_first_of(" \t\n\v\"") == std::string::npos) return word;
  std::string text = "\"";
  std::size_t backslashes = 0;
  for (const char letter : word) {
    if (letter == '"') text.append(backslashes + 1, '\\');
    backslashes = letter == '\\' ? backslashes + 1 : 0;
    text += letter;
  }
  return text.append(backslashes, '\\') + '"';
}

std::string command_line_of(const Program& program) {
  const std::string extension = std::filesystem::path(program.command).extension().string();
  if (_stricmp(extension.c_str(), ".bat") == 0 || _stricmp(extension.c_str(), ".cmd") == 0) {
    fail("a batch file needs a shell; name cmd as the command, with /c before the arguments");
  }
  std::string line = as_one_word(program.command);
  for (const std::string& argument : program.arguments) line += " " + as_one_word(argument);
  return line;
}

std::string environment_of(const Program& program) {
  std::string block;
  for (char** entry = _environ; *entry != nullptr; ++entry) {
    const std::string name(*entry, std::strcspn(*entry, "="));
    const auto replaces = [&](const auto& variable) { return _stricmp(variable.first.c_str(), name.c_str()) == 0; };
    if (std::ranges::none_of(program.variables, replaces)) block.append(*entry).push_back('\0');
  }
  for (const auto& [name, value] : program.variables) {
    if (value) block.append(name + "=" + *value).push_back('\0');
  }
  return block + '\0';
}

/// Its processes end when it is closed, even by a crash of ours.
Handle new_job() {
  Handle job = owned(CreateJobObjectA(nullptr, nullptr));
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
  limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
  check(job && SetInformationJobObject(job.get(), JobObjectExtendedLimitInformation, &limits, sizeof limits));
  return job;
}

/// It inherits its three streams and nothing else, such as our sockets or another child's pipes.
PROCESS_INFORMATION start_suspended(const Program& program, HANDLE from, HANDLE to) {
  std::string line = command_line_of(program), environment = environment_of(program);
  const Handle input = inheritable(from), output = inheritable(to), log = inheritable(GetStdHandle(STD_ERROR_HANDLE));
  std::array handles{input.get(), output.get(), log.get()};

  SIZE_T size = 0;
  InitializeProcThreadAttributeList(nullptr, 1, 0, &size);
  std::vector<std::byte> storage(size);
  STARTUPINFOEXA start{.StartupInfo = {.cb = sizeof start,
                                       .dwFlags = STARTF_USESTDHANDLES,
                                       .hStdInput = input.get(),
                                       .hStdOutput = output.get(),
                                       .hStdError = log.get()},
                       .lpAttributeList = reinterpret_cast<LPPROC_THREAD_ATTRIBUTE_LIST>(storage.data())};
  check(InitializeProcThreadAttributeList(start.lpAttributeList, 1, 0, &size));
  const std::unique_ptr<_PROC_THREAD_ATTRIBUTE_LIST, decltype(&DeleteProcThreadAttributeList)> attributes(
      start.lpAttributeList, DeleteProcThreadAttributeList);
  check(UpdateProcThreadAttribute(attributes.get(), 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST, handles.data(),
                                  (log ? 3 : 2) * sizeof(HANDLE), nullptr, nullptr));

  PROCESS_INFORMATION started{};
  check(CreateProcessA(nullptr, line.data(), nullptr, nullptr, TRUE,
                       EXTENDED_STARTUPINFO_PRESENT | CREATE_SUSPENDED | CREATE_NEW_PROCESS_GROUP, environment.data(),
                       program.folder.empty() ? nullptr : program.folder.c_str(), &start.StartupInfo, &started));
  return started;
}

}  // namespace

struct ChildProcess::Parts {
  Handle job = new_job(), process;
  Pipe input, output;
  std::mutex writing;
};

ChildProcess::ChildProcess(const Program& program) : parts_(std::make_unique<Parts>()) {
  const PROCESS_INFORMATION started = start_suspended(program, parts_->input.reader.get(), parts_->output.writer.get());
  parts_->process = owned(started.hProcess);
  const Handle thread = owned(started.hThread);
  parts_->input.reader.reset();
  parts_->output.writer.reset();
  if (!AssignProcessToJobObject(parts_->job.get(), started.hProcess)) {
    const std::string reason = windows_reason();
    TerminateProcess(started.hProcess, kKilled);
    fail("{}", reason);
  }
  ResumeThread(thread.get());
}

ChildProcess::~ChildProcess() { end({}); }

bool ChildProcess::write(std::string_view bytes) {
  const std::scoped_lock lock(parts_->writing);
  for (DWORD sent = 0; !bytes.empty(); bytes.remove_prefix(sent)) {
    const auto size = static_cast<DWORD>(std::min<std::size_t>(bytes.size(), kPipeBytes));
    if (!parts_->input.writer || !WriteFile(parts_->input.writer.get(), bytes.data(), size, &sent, nullptr))
      return false;
  }
  return true;
}

std::string ChildProcess::read() {
  std::string bytes(kPipeBytes, '\0');
  DWORD received = 0;
  // A write of nothing arrives as a read of nothing, which is not the end.
  while (ReadFile(parts_->output.reader.get(), bytes.data(), kPipeBytes, &received, nullptr) && received == 0) {
  }
  bytes.resize(received);
  return bytes;
}

std::optional<int> ChildProcess::status_within(std::chrono::milliseconds patience) {
  DWORD status = 0;
  const bool ended = WaitForSingleObject(parts_->process.get(), static_cast<DWORD>(patience.count())) == WAIT_OBJECT_0;
  if (!ended || !GetExitCodeProcess(parts_->process.get(), &status)) return std::nullopt;
  return static_cast<int>(status);
}

// Windows has no way to ask, so the second step is left out.
void ChildProcess::end(std::chrono::milliseconds grace) {
  if (const std::unique_lock lock(parts_->writing, std::try_to_lock); lock) parts_->input.writer.reset();
  status_within(grace);
  TerminateJobObject(parts_->job.get(), kKilled);
  WaitForSingleObject(parts_->process.get(), INFINITE);
}

}  // namespace varve
