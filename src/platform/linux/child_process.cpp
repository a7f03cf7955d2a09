#include "platform/child_process.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <sstream>
#include <thread>
#include <utility>

#include "base/error.h"
#include "platform/file.h"

namespace varve {
namespace {

namespace fs = std::filesystem;

/// Sockets rather than pipes: shutting one down wakes whoever waits on it, and a write need not raise SIGPIPE.
class Channel {
 public:
  Channel() {
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends_.data()) != 0) fail("{}", system_reason());
  }
  ~Channel() {
    for (const int end : ends_) {
      if (end >= 0) close(end);
    }
  }
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  int ours() const { return ends_[0]; }
  int theirs() const { return ends_[1]; }
  void close_theirs() { close(std::exchange(ends_[1], -1)); }

 private:
  std::array<int, 2> ends_{};
};

template <class Call>
auto uninterrupted(const Call& call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

std::vector<std::string> environment_of(const Program& program) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!program.variables.contains(text.substr(0, text.find('=')))) entries.push_back(text);
  }
  for (const auto& [name, value] : program.variables) {
    if (value) entries.push_back(name + "=" + *value);
  }
  return entries;
}

/// On the PATH that the program is given, which execvpe would not look at.
std::string file_of(const Program& program) {
  if (program.command.find('/') != std::string::npos) return program.command;
  const char* ours = std::getenv("PATH");
  const auto given = program.variables.find("PATH");
  std::istringstream folders(given != program.variables.end() ? given->second.value_or("")
                             : ours != nullptr                ? ours
                                                              : "");
  for (std::string folder; std::getline(folders, folder, ':');) {
    const fs::path file = fs::path(folder) / program.command;
    std::error_code ignored;
    if (access(file.c_str(), X_OK) == 0 && fs::is_regular_file(file, ignored)) return fs::absolute(file).string();
  }
  fail("it is not on the PATH");
}

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

struct Launch {
  const char* file;
  char* const* words;
  char* const* environment;
  const char* folder;
  int input, output, failure;
};

/// Runs in our memory, so it makes only system calls.
[[noreturn]] void become(const Launch& launch) {
  for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  if (sigprocmask(SIG_SETMASK, &none, nullptr) == 0 && setsid() >= 0 && dup2(launch.input, STDIN_FILENO) >= 0 &&
      dup2(launch.output, STDOUT_FILENO) >= 0 && chdir(launch.folder) == 0) {
    execve(launch.file, launch.words, launch.environment);
  }
  const int reason = errno;
  send(launch.failure, &reason, sizeof reason, MSG_NOSIGNAL);
  _exit(127);
}

/// fork would copy the page tables of a whole model, and posix_spawn cannot change folder before glibc 2.29.
[[gnu::noinline]] pid_t spawn(const Launch& launch) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);  // or our handlers could run in the child
  const pid_t id = vfork();                     // NOLINT(bugprone-unsafe-functions)
  if (id == 0) become(launch);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return id;
}

}  // namespace

struct ChildProcess::Parts {
  Channel input, output;
  pid_t id = 0;  // of its process group too
  std::mutex mutex;
  std::optional<int> status;
  bool reaped = false;

  /// It is reaped only at the very end, so that until then its id cannot pass to another process.
  std::optional<int> poll() {
    const std::scoped_lock lock(mutex);
    siginfo_t info{};
    if (!status && waitid(P_PID, id, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid != 0) {
      status = info.si_status + (info.si_code == CLD_EXITED ? 0 : 128);
    }
    return status;
  }

  void signal_group(int number) {
    const std::scoped_lock lock(mutex);
    if (!reaped) kill(-id, number);
  }

  void reap() {
    const std::scoped_lock lock(mutex);
    if (std::exchange(reaped, true)) return;
    uninterrupted([&] { return waitpid(id, nullptr, 0); });
    if (!status) status = 128 + SIGKILL;
  }
};

ChildProcess::ChildProcess(const Program& program) : parts_(std::make_unique<Parts>()) {
  const std::string file = file_of(program);
  std::vector<std::string> words = program.arguments, environment = environment_of(program);
  words.insert(words.begin(), program.command);
  Channel failure;
  parts_->id = spawn({file.c_str(), pointers_to(words).data(), pointers_to(environment).data(),
                      program.folder.empty() ? "." : program.folder.c_str(), parts_->input.theirs(),
                      parts_->output.theirs(), failure.theirs()});
  if (parts_->id < 0) fail("{}", system_reason());
  for (Channel* channel : {&parts_->input, &parts_->output, &failure}) channel->close_theirs();

  int reason = 0;
  if (uninterrupted([&] { return recv(failure.ours(), &reason, sizeof reason, 0); }) > 0) {
    parts_->reap();
    fail("{}", std::generic_category().message(reason));
  }
}

ChildProcess::~ChildProcess() { end({}); }

bool ChildProcess::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent =
        uninterrupted([&] { return send(parts_->input.ours(), bytes.data(), bytes.size(), MSG_NOSIGNAL); });
    if (sent < 0) return false;
    bytes.remove_prefix(sent);
  }
  return true;
}

std::string ChildProcess::read() {
  std::string bytes(std::size_t{1} << 16, '\0');
  const ssize_t received = uninterrupted([&] { return recv(parts_->output.ours(), bytes.data(), bytes.size(), 0); });
  bytes.resize(std::max<ssize_t>(received, 0));
  return bytes;
}

std::optional<int> ChildProcess::status_within(std::chrono::milliseconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!parts_->poll() && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return parts_->poll();
}

void ChildProcess::end(std::chrono::milliseconds grace) {
  shutdown(parts_->input.ours(), SHUT_RDWR);
  if (!status_within(grace)) {
    parts_->signal_group(SIGTERM);
    status_within(grace);
  }
  parts_->signal_group(SIGKILL);
  parts_->reap();
  shutdown(parts_->output.ours(), SHUT_RDWR);
}

}  // namespace varve
