#include "ops/device.h"

#include "base/error.h"

namespace varve {

VisionOps& Device::vision_ops() { fail("{} cannot encode images", name()); }

BlockDraftOps& Device::block_draft_ops() { fail("{} cannot run a block drafter", name()); }

}  // namespace varve
