#include "mock_hub.h"

#include <httplib.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "app/hub/http.h"
#include "chat/sha256.h"
#include "text/jinja/json.h"

namespace varve::testing {
namespace {

using httplib::Request;
using httplib::Response;

struct Listener {
  void start() {
    server.new_task_queue = [] { return new httplib::ThreadPool(6); };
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

jinja::Value entry(const std::string& path, const std::string& bytes, std::uint64_t exaggeration) {
  Sha256 sum;
  sum.add(bytes);
  jinja::Mapping fields = {{"type", "file"}, {"path", path}, {"size", bytes.size() + exaggeration}};
  if (!path.ends_with(".json")) fields.set("lfs", jinja::Mapping{{"oid", sum.digest()}});
  return fields;
}

}  // namespace

struct MockHub::Servers {
  explicit Servers(MockHub& owner) : mock(owner) {
    front.server.Get("/api/models/(.*)/tree/main", [this](const Request& in, Response& out) { list(in, out); });
    front.server.Get("/(.*)/resolve/main/(.*)", [this](const Request& in, Response& out) {
      if (admits(in, out)) out.set_redirect(store.url + hub::percent_encoded(in.path, "/."));
    });
    front.server.set_pre_routing_handler([this](const Request& in, Response& out) {
      if (in.method != "CONNECT") return httplib::Server::HandlerResponse::Unhandled;
      const std::scoped_lock lock(mutex);
      tunnels.push_back(in.target);
      out.status = 403;
      return httplib::Server::HandlerResponse::Handled;
    });
    store.server.Get("/(.*)/resolve/main/(.*)", [this](const Request& in, Response& out) { send(in, out); });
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
    if (!mock.repositories.contains(in.matches[1])) {
      out.status = 404;
      return;
    }
    const Files& listed = mock.repositories.at(in.matches[1]);
    const std::size_t first = in.has_param("cursor") ? std::stoul(in.get_param_value("cursor")) : 0;
    jinja::List page;
    std::size_t index = 0;
    for (const auto& [path, bytes] : listed) {
      if (index++ >= first && page.size() < 2) page.push_back(entry(path, bytes, mock.exaggeration));
    }
    if (first + 2 < listed.size())
      out.set_header("Link", message("<{}/?cursor={}>; rel=\"next\"", store.url, first + 2));
    out.set_content(jinja::to_json(page), "application/json");
  }

  Fault next_fault(const std::string& range) {
    if (auto found = mock.range_faults.extract(range)) return found.mapped();
    if (mock.faults.empty()) return Fault::kNone;
    const Fault fault = mock.faults.front();
    mock.faults.erase(mock.faults.begin());
    return fault;
  }

  void send(const Request& in, Response& out) {
    std::unique_lock lock(mutex);
    const Fault fault = next_fault(in.get_header_value("Range"));
    downloads.push_back({in.get_header_value("Range"), in.get_header_value("Authorization")});
    arrived.notify_all();
    const auto gathered = [&] { return downloads.size() == 1 || std::ssize(downloads) > mock.gathering; };
    if (!arrived.wait_for(lock, std::chrono::seconds(20), gathered)) {
      out.status = 400;
      return;
    }
    if (fault == Fault::kBusy) {
      out.status = 503;
      return;
    }
    std::string bytes = mock.repositories.at(in.matches[1]).at(in.matches[2]);
    if (fault == Fault::kFlipByte) bytes[bytes.size() / 2] ^= 1;
    if (fault == Fault::kTooLong) bytes += "!";
    if (fault == Fault::kIgnoreRange) {
      const_cast<Request&>(in).ranges.clear();  // NOLINT(cppcoreguidelines-pro-type-const-cast): httplib would obey it
    }
    const std::size_t percent = fault == Fault::kDropAt60 ? 60 : fault == Fault::kSilenceAt99 ? 99 : 100;
    out.set_content_provider(bytes.size(), "application/octet-stream",
                             [=](std::size_t offset, std::size_t length, httplib::DataSink& sink) {
                               const std::size_t end = std::max(offset, (offset + length) * percent / 100);
                               sink.write(bytes.data() + offset, end - offset);
                               while (fault == Fault::kSilenceAt99 && sink.is_writable()) {
                                 std::this_thread::sleep_for(std::chrono::milliseconds(20));
                               }
                               return percent == 100;
                             });
  }

  MockHub& mock;
  std::mutex mutex;
  std::atomic<int> listings = 0;
  std::condition_variable arrived;
  std::vector<Download> downloads;
  std::vector<std::string> tunnels;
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

std::vector<std::string> MockHub::tunnels() const {
  const std::scoped_lock lock(servers_->mutex);
  return servers_->tunnels;
}

}  // namespace varve::testing
