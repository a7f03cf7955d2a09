#include "server/page.h"

#include <algorithm>

namespace varve {
namespace {

/// The page loads and calls nothing but this server, is in no other page's frame, and cannot turn text into markup.
constexpr const char* kPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

}  // namespace

HttpResponse show_page_file(const HttpRequest& request) {
  const std::span<const PageFile> files = page_files();
  const auto file = std::ranges::find(files, request.path, &PageFile::path);
  if (file == files.end()) throw HttpError(404, "the page has no such file; if Varve was updated, reload the page");
  return {.text = std::string(file->bytes),
          .headers = {{"Cache-Control", file->path == "/" ? "no-cache" : "max-age=31536000, immutable"},
                      {"Content-Security-Policy", kPolicy},
                      {"X-Content-Type-Options", "nosniff"}},
          .text_type = file->type};
}

}  // namespace varve
