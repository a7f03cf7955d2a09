#pragma once

#include <span>
#include <string_view>

#include "server/http.h"

namespace varve {

struct PageFile {
  std::string_view path;  // "/", or a name below "/page/" that changes whenever the bytes do
  const char* type;
  std::string_view bytes;
};

/// The web page. The build writes this function from web/.
std::span<const PageFile> page_files();

HttpResponse show_page_file(const HttpRequest& request);

}  // namespace varve
