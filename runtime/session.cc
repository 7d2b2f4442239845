// The C interface to sessions.
#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <utility>

#include <axle/runtime.h>
#include <axle/runtime/dlpack.h>

#include "runtime/arguments.h"
#include "runtime/device.h"
#include "runtime/dlpack.h"
#include "runtime/error.h"
#include "runtime/model.h"
#include "runtime/state.h"
#include "runtime/team.h"

using namespace axle::runtime;

struct AxleSession {
  AxleSession(std::shared_ptr<const LoadedModel> loaded, const AxleSessionOptions& options)
      : model(std::move(loaded)),
        options(options),
        team(Team::make(model->device().program, options.ranks)),
        state(*model),
        executor(model->device().make_executor(team ? team->share_processors(options) : options)) {}

  void call(bool on_host, int64_t function, const AxleTensor* tensors, int64_t count) {
    const AxleProgram& program = model->device().program;
    const auto bind = [&](const Placement* placement) {
      arguments.bind(function_at(program, function), tensors, count, state.extents(), placement);
    };
    const auto launch = [&] {
      const Call call = {function, state.weights(), arguments, team.get()};
      report_checks([&] { on_host ? executor->call_host(call) : executor->call(call); });
    };
    if (team) {
      const std::optional<Placement> placement = team->place(function, tensors, count);
      team->run([&] {
        bind(placement ? &*placement : nullptr);
        team->note_shared_inputs(arguments, on_host ? nullptr : executor.get());
        launch();
      });
    } else {
      bind(nullptr);
      launch();
    }
    state.advance(program.functions[function], arguments);
  }

  // A device skips the updates of every call from the one that fails a check until the report.
  void report_checks(const auto& body) {
    try {
      body();
    } catch (const AxleStatus& status) {
      // After these two, waiting for the device would fail too.
      if (status.kind != AXLE_DEVICE_FAULT && status.kind != AXLE_INVALID_ARGUMENT) state.recall_extents(*executor);
      throw;
    }
  }

  std::shared_ptr<const LoadedModel> model;
  AxleSessionOptions options;
  std::unique_ptr<Team> team;
  std::map<void*, Buffer> allocations;
  SessionState state;
  std::unique_ptr<Executor> executor;  // destroyed before the memory, since it waits for the calls that use it
  Arguments arguments;
  dlpack::Exchange exchange;
  std::atomic<bool> busy = false;
  bool ended = false;
};

std::span<const StateExtent> axle::runtime::state_extents_of(const AxleSession& session) {
  return session.state.extents();
}

namespace {

// Runs `body` with the session to itself.
AxleStatus* exclusively(AxleSession* session, const auto& body) noexcept {
  AxleStatus* status = guarded([&] {
    require(session, "session");
    if (session->busy.exchange(true, std::memory_order_acquire)) {
      fail(AXLE_BUSY, {"another thread is using this session; give each thread a session of its own"});
    }
  });
  if (status != nullptr) return status;
  status = guarded([&] {
    if (session->ended) fail(AXLE_DEVICE_FAULT, {"an earlier device fault ended this session"});
    body();
  });
  if (status != nullptr && status->kind == AXLE_DEVICE_FAULT) {
    session->ended = true;
    if (session->team) session->team->abandon();
  }
  session->busy.store(false, std::memory_order_release);
  return status;
}

void check_size(int64_t bytes) {
  if (bytes < 0) fail(AXLE_INVALID_ARGUMENT, {"'bytes' is ", bytes});
}

// Whether there is anything to copy.
bool check_copy(const void* device, const void* host, int64_t bytes) {
  check_size(bytes);
  if (bytes == 0) return false;
  require(device, "device");
  require(host, "host");
  return true;
}

}  // namespace

AxleStatus* axle_session_create(const AxleModel* model, const AxleSessionOptions* options, AxleSession** session) {
  return guarded([&] {
    require(session, "session");
    *session = nullptr;
    require(model, "model");
    auto created = std::make_unique<AxleSession>(model->loaded, options == nullptr ? AxleSessionOptions{} : *options);
    created->state.reset(*created->executor);
    if (created->team)
      created->team->compare_weights(created->state.weights(), *created->executor, axle_model_variant(model));
    *session = created.release();
  });
}

AxleStatus* axle_session_copy(AxleSession* session, const AxleSessionOptions* options, AxleSession** copy) {
  if (copy != nullptr) *copy = nullptr;
  return exclusively(session, [&] {
    require(copy, "copy");
    auto created = std::make_unique<AxleSession>(session->model, options == nullptr ? session->options : *options);
    created->state.copy_from(session->state, *session->executor, *created->executor);
    if (created->team) created->team->history = session->team->history;
    *copy = created.release();
  });
}

AxleStatus* axle_session_reset(AxleSession* session) {
  return exclusively(session, [&] {
    session->executor->take_fault();
    session->state.reset(*session->executor);
    if (session->team) session->team->history = {};
  });
}

void axle_session_destroy(AxleSession* session) { delete session; }

AxleStatus* axle_session_save(AxleSession* session, const char* path) {
  return exclusively(session, [&] {
    require(path, "path");
    session->state.save(path, *session->executor);
  });
}

AxleStatus* axle_session_output_extents(AxleSession* session, int64_t function, const AxleTensor* inputs,
                                        int64_t input_count, int64_t output, int64_t* extents) {
  return exclusively(session, [&] {
    find_output_extents(&session->model->device().program, function, inputs, input_count, output, extents,
                        session->state.extents());
  });
}

AxleStatus* axle_call(AxleSession* session, int64_t function, const AxleTensor* arguments, int64_t argument_count) {
  return exclusively(session, [&] { session->call(/*on_host=*/false, function, arguments, argument_count); });
}

AxleStatus* axle_call_host(AxleSession* session, int64_t function, const AxleTensor* arguments,
                           int64_t argument_count) {
  return exclusively(session, [&] { session->call(/*on_host=*/true, function, arguments, argument_count); });
}

AxleStatus* axle_call_dlpack(AxleSession* session, int64_t function, DLManagedTensorVersioned** arguments,
                             int64_t argument_count) {
  return exclusively(session, [&] {
    session->exchange.call(
        session->model, function, session->state.extents(), arguments, argument_count,
        [&](const AxleTensor* tensors, bool on_host) { session->call(on_host, function, tensors, argument_count); });
  });
}

AxleStatus* axle_sync(AxleSession* session) {
  return exclusively(session, [&] {
    const auto sync = [&] { session->report_checks([&] { session->executor->sync(); }); };
    session->team ? session->team->run(sync) : sync();
  });
}

AxleStatus* axle_device_allocate(AxleSession* session, int64_t bytes, void** data) {
  return exclusively(session, [&] {
    require(data, "data");
    check_size(bytes);
    const Buffer buffer = session->model->device().allocate(bytes);
    session->allocations.emplace(buffer.data(), buffer);
    *data = buffer.data();
  });
}

AxleStatus* axle_device_free(AxleSession* session, void* data) {
  return exclusively(session, [&] {
    if (data == nullptr) return;
    session->executor->wait();
    if (session->allocations.erase(data) == 0) {
      fail(AXLE_INVALID_ARGUMENT, {"'data' is not a live allocation of this session"});
    }
  });
}

AxleStatus* axle_copy_to_device(AxleSession* session, void* device, const void* host, int64_t bytes) {
  return exclusively(session, [&] {
    if (check_copy(device, host, bytes)) session->executor->copy_to_device(device, host, bytes);
  });
}

AxleStatus* axle_copy_to_host(AxleSession* session, void* host, const void* device, int64_t bytes) {
  return exclusively(session, [&] {
    if (check_copy(device, host, bytes)) session->executor->copy_to_host(host, device, bytes);
  });
}

AxleStatus* axle_session_set_profiling(AxleSession* session, int enabled) {
  return exclusively(session, [&] { session->executor->profiling = enabled != 0; });
}

AxleCallReport axle_session_last_call(const AxleSession* session) {
  return session == nullptr ? AxleCallReport{} : session->executor->last_call();
}

int64_t axle_session_threads(const AxleSession* session) {
  return session == nullptr ? 0 : session->executor->threads();
}
