#pragma once

// The command line is parsed in one place, into one typed value for the command that was named.
//
// To add a command: declare `struct NameOptions` and `int run_name(const NameOptions&)` in app/name_command.h (with a
// `ModelOptions` member if it takes a model), add the struct to `Command` below, and give it a `describe` function, an
// `offer` line and a `run` line in command_line.cpp.

#include <span>
#include <string>
#include <variant>

#include "app/bench_command.h"
#include "app/chat_command.h"
#include "app/connect_command.h"
#include "app/doctor_command.h"
#include "app/plan_command.h"
#include "app/pull_command.h"
#include "app/serve_command.h"
#include "app/verify_command.h"

namespace varve {

/// The answer to --help or --version.
struct PrintText {
  std::string text;
};

using Command = std::variant<PrintText, ServeOptions, PlanCommandOptions, BenchOptions, VerifyOptions, ChatOptions,
                             PullOptions, ConnectOptions, DoctorOptions>;

/// `arguments` are those after the `program`'s name. Without a command's name they belong to `serve`. Throws Error.
Command parse_command_line(std::span<const std::string> arguments, const std::string& program = "varve");

/// Returns the exit status.
int run_command(const Command& command);

}  // namespace varve
