#include "app/hub/pull.h"

#include <algorithm>
#include <fstream>
#include <functional>

#include "app/hub/download.h"
#include "app/hub/http.h"
#include "app/hub/local_files.h"
#include "app/hub/transfer_progress.h"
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
    if (!has_size(folder / file.path, file.size)) return {};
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

std::vector<RemoteFile> listing(const Settings& settings, const std::string& repository) {
  try {
    return list_files(settings, repository);
  } catch (const Interruption& cause) {
    fail("cannot download {} ({}). {}; or give the path of a model on this computer", repository, cause.what(),
         kOtherRoutes);
  }
}

bool may_hold_all(const LocalFiles& local, const std::vector<RemoteFile>& files) {
  return !files.empty() && std::ranges::all_of(files, [&](const RemoteFile& file) {
    return !file.sha256.empty() && local.may_hold(file);
  });
}

/// Needs no network.
bool provide_all(const Settings& settings, const std::vector<RemoteFile>& files, const fs::path& folder) {
  if (files.empty()) return false;
  const LocalFiles local(settings, files);
  return may_hold_all(local, files) &&
         std::ranges::all_of(files, [&](const RemoteFile& file) { return local.provide(file, folder / file.path); });
}

void download_missing(const Settings& settings, const std::string& repository, std::vector<RemoteFile> files,
                      const fs::path& folder) {
  const LocalFiles local(settings, files);
  // Reading what is here can take minutes, so a disk that is too small at best is refused before that.
  std::vector<RemoteFile> surely_missing = files;
  std::erase_if(surely_missing, [&](const RemoteFile& file) { return local.may_hold(file); });
  make_room(folder, surely_missing);
  std::erase_if(files, [&](const RemoteFile& file) { return local.provide(file, folder / file.path); });
  if (files.empty()) return;
  make_room(folder, files);

  log_info("downloading {} of {} into {}", byte_count(total_size(files)), repository, folder.string());
  TransferProgress bar("downloading", total_size(files));
  std::uint64_t finished = 0;
  for (const RemoteFile& file : files) {
    download(settings, repository, file, folder / file.path,
             [&](std::uint64_t done, std::uint64_t /*size*/) { bar.show(finished + done); });
    finished += file.size;
  }
}

using Chooser = std::function<std::vector<RemoteFile>(const std::vector<RemoteFile>& listed)>;

/// Gets files into `folder` by the cheapest way: they are there, or `known` ones are nearby, or they are asked for.
std::vector<RemoteFile> obtain(const Settings& settings, const ModelId& id, const fs::path& folder,
                               const std::vector<RemoteFile>& known, const Chooser& choose) {
  std::vector<RemoteFile> files = files_at_hand(folder, id);
  if (!files.empty()) return files;
  if (provide_all(settings, known, folder)) {
    files = known;
  } else {
    files = choose(listing(settings, id.repository));
    download_missing(settings, id.repository, files, folder);
  }
  for (const RemoteFile& file : files) forget_download(file, folder / file.path);
  write_receipt(receipt_path(folder, id), files);
  return files;
}

fs::path obtain_model(const Settings& settings, const ModelId& id, const std::vector<RemoteFile>& known) {
  const fs::path folder = folder_of(settings, id);
  const std::vector<RemoteFile> files = obtain(settings, id, folder, known, std::bind_front(choose_files, id));
  return names_a_model(files.front().path) ? folder / files.front().path : folder;
}

void obtain_companion(const Settings& settings, const Companion& companion, const fs::path& folder) {
  const auto choose = [&](const std::vector<RemoteFile>& listed) {
    const auto found = std::ranges::find(listed, companion.file.path, &RemoteFile::path);
    if (found == listed.end()) fail("{} has no {}", companion.repository, companion.file.path);
    return std::vector{*found};
  };
  obtain(settings, {companion.repository, companion.file.path}, folder, {companion.file}, choose);
}

}  // namespace

fs::path pull(const Settings& settings, const ModelId& id) { return obtain_model(settings, id, {}); }

fs::path pull(const Settings& settings, const CatalogueEntry& entry) {
  fs::path model = obtain_model(settings, entry.id, entry.known_files);
  for (const Companion& companion : entry.companions) {
    try {
      obtain_companion(settings, companion, folder_of(settings, entry.id));
    } catch (const Error& error) {
      log_warning("going without the {}, until varve pull {} can fetch it: {}", companion.role, entry.name,
                  error.what());
    }
  }
  return model;
}

bool seems_at_hand(const Settings& settings, const CatalogueEntry& entry) {
  if (!files_at_hand(folder_of(settings, entry.id), entry.id).empty()) return true;
  return !entry.known_files.empty() && may_hold_all(LocalFiles(settings, entry.known_files), entry.known_files);
}

}  // namespace varve::hub
