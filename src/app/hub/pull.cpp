#include "app/hub/pull.h"

#include <fstream>

#include "app/hub/download.h"
#include "app/hub/http.h"
#include "app/load_progress.h"
#include "base/log.h"
#include "format/gguf_set.h"
#include "text/utf8.h"

namespace varve::hub {
namespace {

namespace fs = std::filesystem;

// A receipt says that a model was downloaded whole: this line, a line "SIZE PATH" for each file, and "end".
constexpr std::string_view kReceiptHeader = "varve download 1";

fs::path receipt_path(const fs::path& folder, const ModelId& id) {
  return folder / (".receipt-" + percent_encoded(to_lower(id.choice), "-_."));
}

/// Empty, unless there is a receipt and its files are all as it says.
std::vector<RemoteFile> files_at_hand(const fs::path& folder, const ModelId& id) {
  std::ifstream in(receipt_path(folder, id));
  std::string line;
  if (!std::getline(in, line) || line != kReceiptHeader) return {};
  std::vector<RemoteFile> files;
  for (RemoteFile file; in >> file.size && std::getline(in.ignore(), file.path);) {
    if (bytes_to_download(file, folder / file.path) > 0) return {};
    files.push_back(file);
  }
  in.clear();
  return in >> line && line == "end" ? files : std::vector<RemoteFile>();
}

void write_receipt(const fs::path& path, const std::vector<RemoteFile>& files) {
  std::ofstream out(path);
  out << kReceiptHeader << '\n';
  for (const RemoteFile& file : files) out << file.size << ' ' << file.path << '\n';
  if (!(out << "end\n").flush()) log_warning("cannot write {}, so this model will need the network", path.string());
}

void make_room(const fs::path& folder, const std::vector<RemoteFile>& files) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail("cannot create {}: {}; XDG_CACHE_HOME moves the cache", folder.string(), error.message());

  std::uint64_t needed = 0;
  for (const RemoteFile& file : files) needed += bytes_to_download(file, folder / file.path);
  if (const std::uint64_t free = fs::space(folder).available; needed > free) {
    fail("the download needs {}, but {} has {} free; make room, or set XDG_CACHE_HOME to a folder on another disk",
         byte_count(needed), folder.string(), byte_count(free));
  }
}

std::vector<RemoteFile> files_of_model(const Settings& settings, const ModelId& id) {
  try {
    return choose_files(id, list_files(settings, id.repository));
  } catch (const Interruption& cause) {
    fail("cannot download {} ({}); check the network and try again, or give the path of a model on this computer",
         id.repository, cause.what());
  }
}

std::vector<RemoteFile> download_model(const Settings& settings, const ModelId& id, const fs::path& folder) {
  std::vector<RemoteFile> files = files_of_model(settings, id);
  const std::uint64_t total = total_size(files);
  make_room(folder, files);
  log_info("downloading {} ({}) into {}", id.repository, byte_count(total), folder.string());

  LoadProgress bar("downloading");
  std::uint64_t finished = 0;
  for (const RemoteFile& file : files) {
    download(settings, id.repository, file, folder / file.path,
             [&](std::uint64_t done, std::uint64_t /*size*/) { bar.show(finished + done, total); });
    finished += file.size;
  }
  write_receipt(receipt_path(folder, id), files);
  return files;
}

}  // namespace

fs::path pull(const Settings& settings, const ModelId& id) {
  const fs::path folder = settings.folder / id.repository;
  std::vector<RemoteFile> files = files_at_hand(folder, id);
  if (files.empty()) files = download_model(settings, id, folder);
  return names_a_model(files.front().path) ? folder / files.front().path : folder;
}

}  // namespace varve::hub
