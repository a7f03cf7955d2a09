#include "mock_hub.h"

#include <httplib.h>

#include <atomic>
#include <mutex>
#include <thread>

#include "app/hub/http.h"
#include "app/hub/sha256.h"
#include "text/jinja/json.h"

namespace varve::testing {
namespace {

using httplib::Request;
using httplib::Response;

struct Listener {
  void start() {
    server.new_task_queue = [] { return new httplib::ThreadPool(3); };
    url = message("http://127.0.0.1:{}", server.bind_to_any_port("127.0.0.1"));
    thread = std::thread([this] { server.listen_after_bind(); });
    server.wait_until_ready();
  }
  ~Listener() {
    server.stop();
    thread.join();
  }

  httplib::Server server;
  std::string url;
  std::thread thread;
};

jinja::Value entry(const std::string& path, const std::string& bytes) {
  hub::Sha256 sum;
  sum.add(bytes);
  jinja::Mapping fields = {{"type", "file"}, {"path", path}, {"size", bytes.size()}};
  if (!path.ends_with(".json")) fields.set("lfs", jinja::Mapping{{"oid", sum.digest()}});
  return fields;
}

}  // namespace

struct MockHub::Servers {
  explicit Servers(MockHub& owner) : mock(owner) {
    front.server.Get("/api/models/owner/name/tree/main", [this](const Request& in, Response& out) { list(in, out); });
    front.server.Get("/owner/name/resolve/main/(.*)", [this](const Request& in, Response& out) {
      if (admits(in, out)) out.set_redirect(store.url + "/" + hub::percent_encoded(in.matches[1].str(), "/."));
    });
    store.server.Get("/(.*)", [this](const Request& in, Response& out) { send(in, out); });
    front.start();
    store.start();
  }

  bool admits(const Request& in, Response& out) const {
    if (mock.required_token.empty() || in.get_header_value("Authorization") == "Bearer " + mock.required_token)
      return true;
    out.status = 401;
    return false;
  }

  void list(const Request& in, Response& out) {
    const std::scoped_lock lock(mutex);
    if (!admits(in, out)) return;
    ++listings;
    const std::size_t first = in.has_param("cursor") ? std::stoul(in.get_param_value("cursor")) : 0;
    jinja::List page;
    std::size_t index = 0;
    for (const auto& [path, bytes] : mock.files) {
      if (index++ >= first && page.size() < 2) page.push_back(entry(path, bytes));
    }
    if (first + 2 < mock.files.size())
      out.set_header("Link", message("<{}/?cursor={}>; rel=\"next\"", store.url, first + 2));
    out.set_content(jinja::to_json(page), "application/json");
  }

  void send(const Request& in, Response& out) {
    const std::scoped_lock lock(mutex);
    const Fault fault = mock.faults.empty() ? Fault::kNone : mock.faults.front();
    if (!mock.faults.empty()) mock.faults.erase(mock.faults.begin());
    downloads.push_back({in.get_header_value("Range"), in.get_header_value("Authorization")});

    if (fault == Fault::kBusy) {
      out.status = 503;
      return;
    }
    std::string bytes = mock.files.at(in.matches[1]);
    if (fault == Fault::kFlipByte) bytes[bytes.size() / 2] ^= 1;
    if (fault == Fault::kTooLong) bytes += "!";
    if (fault == Fault::kIgnoreRange) {
      const_cast<Request&>(in).ranges.clear();  // NOLINT(cppcoreguidelines-pro-type-const-cast): httplib would obey it
    }
    const std::size_t end = bytes.size() *
                            (fault == Fault::kDropAt60      ? 60
                             : fault == Fault::kSilenceAt99 ? 99
                                                            : 100) /
                            100;
    out.set_content_provider(bytes.size(), "application/octet-stream",
                             [=](std::size_t offset, std::size_t /*length*/, httplib::DataSink& sink) {
                               sink.write(bytes.data() + offset, end - offset);
                               while (fault == Fault::kSilenceAt99 && sink.is_writable()) {
                                 std::this_thread::sleep_for(std::chrono::milliseconds(20));
                               }
                               return end == bytes.size();
                             });
  }

  MockHub& mock;
  std::mutex mutex;
  std::atomic<int> listings = 0;
  std::vector<Download> downloads;
  Listener front;
  Listener store;
};

MockHub::MockHub() : servers_(std::make_unique<Servers>(*this)) {}
MockHub::~MockHub() = default;

std::string MockHub::endpoint() const { return servers_->front.url; }
int MockHub::listings() const { return servers_->listings; }

std::vector<MockHub::Download> MockHub::downloads() const {
  const std::scoped_lock lock(servers_->mutex);
  return servers_->downloads;
}

}  // namespace varve::testing
