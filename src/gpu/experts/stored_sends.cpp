#include "gpu/experts/stored_sends.h"

#include "base/error.h"

namespace varve::gpu {

const std::uint8_t* StoredSends::send(const ExpertBank& bank, int expert) {
  let_go_before(stream_.landed());
  if (!stream_.has_room(bank.shape.record_bytes())) return nullptr;
  const std::uint8_t* record = bank.store->hold(bank.index, expert);
  if (record == nullptr) {
    stream_.await_sent();
    finish();
    record = bank.store->hold(bank.index, expert);
    require(record != nullptr, "a store has room for one expert");
  }
  Hold& hold = holds_.emplace_back(Hold{&bank, expert, SIZE_MAX});
  const std::uint8_t* on_card = stream_.send({record, bank.shape.record_bytes()});
  hold.end = stream_.sent();
  return on_card;
}

void StoredSends::let_go_before(ExpertStream::Position end) {
  for (; !holds_.empty() && holds_.front().end <= end; holds_.pop_front()) {
    const Hold& hold = holds_.front();
    hold.bank->store->let_go(hold.bank->index, hold.expert);
  }
}

}  // namespace varve::gpu
