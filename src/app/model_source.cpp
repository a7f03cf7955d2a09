#include "app/model_source.h"

#include "app/hub/pull.h"
#include "base/log.h"

namespace varve {
namespace {

namespace fs = std::filesystem;

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

/// What follows the site in the address of a repository or of one of its files, as a browser shows it.
std::optional<hub::ModelId> id_of_address(std::string address) {
  address = address.substr(0, address.find('?'));
  for (const std::string_view ending : {"/", "/tree/main"}) {
    if (address.ends_with(ending)) address.resize(address.size() - ending.size());
  }
  for (const std::string_view link : {"/blob/main/", "/resolve/main/", "/tree/main/"}) {
    if (const std::size_t at = address.find(link); at != address.npos) address.replace(at, link.size(), ":");
  }
  return hub::ModelId::parse(address);
}

}  // namespace

std::optional<hub::ModelId> as_hub_id(std::string_view name) {
  for (const std::string_view site : {"hf.co/", "huggingface.co/", "https://hf.co/", "https://huggingface.co/"}) {
    if (name.starts_with(site)) return id_of_address(std::string(name.substr(site.size())));
  }
  std::optional<hub::ModelId> id = hub::ModelId::parse(name);
  if (!id) return std::nullopt;
  const fs::path path = id->repository;
  const bool local = is_there(path.parent_path()) || path.extension() == ".gguf" || path.extension() == ".safetensors";
  return local ? std::nullopt : id;
}

fs::path resolve_model(std::string_view name, const std::optional<hub::Settings>& settings) {
  const auto pull = [&](const auto& model) {
    return hub::pull(settings ? *settings : hub::settings_from_environment(), model);
  };
  if (name.empty()) {
    log_info("no model was named, so using {}, a small one for trying Varve", hub::catalogue().back().name);
    return pull(hub::catalogue().back());
  }
  if (is_there(name)) return name;
  if (const hub::CatalogueEntry* entry = hub::find_in_catalogue(name)) return pull(*entry);
  if (const std::optional<hub::ModelId> id = as_hub_id(name)) return pull(*id);
  fail(
      "{}: no such file or folder; check the path, or give a name that varve pull lists, or name a model on Hugging "
      "Face as hf.co/owner/name",
      name);
}

}  // namespace varve
