#include "platform/file.h"
#include "serving.h"
#include "support/gguf_writer.h"

namespace varve::testing {
namespace {

using namespace std::chrono_literals;

class Lifecycle : public Serving {
 protected:
  void keep_conversations_on_disk() {
    adjust_ = [this](FakeExecutor& fake) {
      fake.disk = {.folder = (folder_ / "cache").string(), .budget_bytes = 1 << 20};
    };
  }
  Response slot(const std::string& action, const std::string& name) const {
    return post("/slots/0?action=" + action, {{"filename", name}});
  }

  const ServerOptions with_slots_{.slot_folder = (folder_ / "slots").string()};
  const Tokens prompt_ = text_on(1, 1500);
  const Tokens next_turn_ = prompt_ + fake_reply(prompt_, 10) + text_on(2, 20);
};

TEST_F(Lifecycle, UnloadingFreesTheModelAndARequestGoesOnWhereItWas) {
  keep_conversations_on_disk();
  start();
  complete(prompt_, 10);
  EXPECT_EQ(json_of(post("/unload"))["status"], "unloaded");
  EXPECT_TRUE(in_memory_.expired());

  EXPECT_EQ(json_of(get("/health"))["loaded"], false);
  EXPECT_EQ(json_of(get("/props"))["is_sleeping"], true);
  EXPECT_EQ(json_of(get("/slots")), Json::array());
  EXPECT_EQ(metrics("/totals/requests"), 1);
  EXPECT_EQ(post("/tokenize", {{"content", "a"}}).status, 200);
  EXPECT_EQ(post(kCompletions, asking(text_on(1, kContext), 1, true)).status, 400);
  EXPECT_EQ(loads_, 1);

  EXPECT_EQ(complete(next_turn_), 1509);
  EXPECT_EQ(json_of(post("/load"))["status"], "loaded");
  EXPECT_EQ(loads_, 2);
}

TEST_F(Lifecycle, AModelInUseIsUnloadedOnlyAfterAWait) {
  start();
  passes_allowed_ = 0;
  const auto request = begin(asking({1}, 5, true));
  ASSERT_TRUE(request->await("200 OK"));
  EXPECT_EQ(post("/unload").status, 409);
  EXPECT_EQ(post("/unload?wait=0.05").status, 409);
  EXPECT_EQ(post("/unload?wait=soon").status, 400);

  Connection patient(port());
  patient.send(request_head("POST", "/v1/unload?wait=60", 0));
  passes_allowed_ = kUnlimited;
  EXPECT_TRUE(request->await("[DONE]"));
  EXPECT_EQ(patient.response().status, 200);
}

TEST_F(Lifecycle, StreamsOpenWhileTheModelLoadsAndShareOneLoad) {
  start();
  post("/unload");
  loads_held_ = true;
  const auto first = begin(asking({1}, 1, true)), second = begin(asking({2}, 1, true));
  EXPECT_TRUE(first->await("data: ") && second->await("data: "));
  EXPECT_EQ(get("/v1/status").status, 200);
  loads_held_ = false;
  EXPECT_TRUE(first->await("[DONE]") && second->await("[DONE]"));
  EXPECT_EQ(loads_, 2);
}

TEST_F(Lifecycle, ALoadThatFailsIsReportedAndTriedAgain) {
  start();
  post("/unload");
  loads_fail_ = true;
  for (const Response& response : {post(kCompletions, asking({1})), post("/load")}) {
    EXPECT_EQ(response.status, 503);
    EXPECT_TRUE(contains(complaint_of(response), "the card is full"));
  }
  loads_fail_ = false;
  EXPECT_EQ(post(kCompletions, asking({1})).status, 200);
}

TEST_F(Lifecycle, AnIdleModelIsUnloadedThoughMonitoredButNeverInARequest) {
  start({.idle_unload = 50ms});
  ASSERT_TRUE(eventually([&] { return metrics("/engine/loaded") == false; }));
  passes_allowed_ = 0;
  const auto request = begin(asking({1}, 5));
  ASSERT_TRUE(eventually([&] { return metrics("/engine/loaded") == true; }));
  std::this_thread::sleep_for(200ms);
  EXPECT_EQ(metrics("/engine/loaded"), true);
  passes_allowed_ = kUnlimited;
  EXPECT_EQ(request->response().status, 200);
  EXPECT_TRUE(eventually([&] { return metrics("/engine/loaded") == false; }));
}

TEST_F(Lifecycle, AClientThatKeepsItsConnectionDoesNotHoldUpAStop) {
  start({.limits = {.patience = 1h}});
  Connection idle(port()), halfway(port());
  halfway.send(request_head("POST", kCompletions, 100));
  ASSERT_EQ(get("/health").status, 200);
  stop();
  EXPECT_TRUE(in_memory_.expired());
  EXPECT_FALSE(idle.await("HTTP"));
}

TEST_F(Lifecycle, RequestsThatAStopCutsShortAreToldToComeBack) {
  adjust_ = [](FakeExecutor& fake) { fake.before_pass = [] { std::this_thread::sleep_for(20ms); }; };
  start();
  Json endless = asking({1}, kContext);
  endless["ignore_eos"] = true;
  const auto running = begin(endless), waiting = begin(endless);
  ASSERT_TRUE(eventually([&] { return metrics("/live/active") == 1 && metrics("/live/queued") == 1; }));
  stop();
  for (Connection* connection : {running.get(), waiting.get()}) {
    EXPECT_TRUE(connection->await("HTTP/1.1 503"));
    EXPECT_TRUE(connection->await("Retry-After"));
  }
}

TEST_F(Lifecycle, ASlotComesBackFromTheDiskCache) {
  keep_conversations_on_disk();
  start(with_slots_);
  complete(prompt_, 10);
  EXPECT_EQ(json_of(slot("save", "my task.bin"))["n_saved"], 1510);
  post("/slots/0?action=erase");
  const Json restored = json_of(slot("restore", "my task.bin"));
  EXPECT_EQ(restored["n_restored"], 1510);
  EXPECT_EQ(restored["n_recomputed"], 1);
  EXPECT_GE(complete(next_turn_), 1509);
}

TEST_F(Lifecycle, ASlotWhoseStateIsGoneIsComputedAgain) {
  start(with_slots_);
  complete(prompt_, 10);
  slot("save", "task");
  start(with_slots_);
  EXPECT_EQ(json_of(slot("restore", "task"))["n_recomputed"], 1510);
  EXPECT_GE(complete(next_turn_), 1509);
  post("/slots/0?action=erase");
  EXPECT_EQ(complete(next_turn_), 0);
}

TEST_F(Lifecycle, ASlotThatFillsTheContextComesBack) {
  start(with_slots_);
  complete(text_on(1, kContext - 10), 10);
  EXPECT_EQ(json_of(slot("save", "full"))["n_saved"], kContext);
  EXPECT_EQ(json_of(slot("restore", "full"))["n_restored"], kContext - 1);
}

TEST_F(Lifecycle, BadSlotRequestsAreRefusedAndLoseNothing) {
  start();
  EXPECT_EQ(slot("save", "a").status, 501);
  start(with_slots_);
  EXPECT_EQ(slot("save", "a").status, 400);
  complete(prompt_);
  for (const char* name : {"", "..", "../a", "a/b", "a\\b", "a\nb"}) EXPECT_EQ(slot("save", name).status, 400) << name;
  EXPECT_EQ(slot("keep", "a").status, 400);
  EXPECT_EQ(post("/slots/1?action=erase").status, 400);
  EXPECT_EQ(slot("restore", "a").status, 404);

  ASSERT_EQ(slot("save", "a").status, 200);
  const std::string good = read_file(folder_ / "slots/a");
  for (const std::size_t at : {0, 8, 12, 16, 24, 27}) {
    std::string damaged = good;
    damaged[at] ^= 1;
    write_bytes(folder_ / "slots/a", damaged);
    EXPECT_EQ(slot("restore", "a").status, 400) << at;
  }
  write_bytes(folder_ / "slots/notes", "kept");
  EXPECT_EQ(slot("save", "notes").status, 400);
  EXPECT_EQ(read_file(folder_ / "slots/notes"), "kept");

  start({.slot_folder = (folder_ / "slots/notes").string()});
  complete(prompt_);
  EXPECT_EQ(slot("save", "a").status, 507);
}

}  // namespace
}  // namespace varve::testing
