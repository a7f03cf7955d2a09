#pragma once

// The models that Varve knows by a short name, with what a user and the planner need to know before any download.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "app/hub/repository.h"
#include "tiers/model_needs.h"

namespace varve::hub {

/// A file that a model can run without. It may come from another repository, and is kept in the model's folder.
struct Companion {
  std::string role;  ///< Such as "draft layer".
  std::string repository;
  RemoteFile file;
};

struct CatalogueEntry {
  std::string name;  ///< "family" or "family:quantisation".
  ModelId id;
  std::uint64_t bytes = 0;  ///< Roughly, and without the companions.
  std::string licence;
  ModelNeeds needs;
  bool proposed = false;                ///< A first run may choose it.
  std::vector<RemoteFile> known_files;  ///< If their checksums are known, so that copies can be found offline.
  std::vector<Companion> companions;

  std::string_view family() const { return std::string_view(name).substr(0, name.find(':')); }
  std::uint64_t bytes_with_companions() const;
};

/// Of those that are proposed, the better come first. The last is the small model for trying Varve.
std::span<const CatalogueEntry> catalogue();

/// Case plays no part, and a family's name means its first entry. Null if `name` is of no family. Throws Error if it
/// names a quantisation that its family lacks.
const CatalogueEntry* find_in_catalogue(std::string_view name);

}  // namespace varve::hub
