// Models, sessions and typed argument views for C++: a thin layer over <axle/runtime.h>, which documents each call.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <axle/dtype.h>
#include <axle/name.h>
#include <axle/runtime.h>
#include <axle/runtime/status.h>

namespace axle::runtime {

// Row-major data whose type names its axes, outermost first: View<const i32, "batch", "token">(ids, 2, 5). A view
// converts only to the same view of const elements, so one with other or permuted axes does not compile.
template <class T, Name... Axes>
  requires Element<std::remove_const_t<T>>
class View {
 public:
  static constexpr std::size_t rank = sizeof...(Axes);

  // Explicit, so that a caller always spells the axes.
  template <std::integral... Extents>
    requires(sizeof...(Extents) == rank)
  explicit(rank > 0) constexpr View(T* data, Extents... extents)
      : data_(data), extents_{static_cast<i64>(extents)...} {}

  template <class Mutable>
    requires(std::same_as<const Mutable, T> && !std::is_const_v<Mutable>)
  constexpr View(const View<Mutable, Axes...>& other) : data_(other.data()), extents_(other.extents()) {}

  constexpr T* data() const { return data_; }
  constexpr const std::array<i64, rank>& extents() const { return extents_; }

  // Points into this view.
  AxleTensor tensor() const {
    using Stored = std::remove_const_t<T>;
    return {const_cast<Stored*>(data_), static_cast<AxleDType>(dtype_of<Stored>), rank, extents_.data()};
  }

 private:
  T* data_;
  std::array<i64, rank> extents_;
};

class Model {
 public:
  static Result<Model> load(const AxleProgram& program, const AxleModelOptions& options = {}) {
    AxleModel* model = nullptr;
    if (AxleStatus* failure = axle_model_load(&program, &options, &model)) return Status(failure);
    return Model(model);
  }

  static Result<Model> load(const AxleProgram& program, const std::string& path) {
    AxleModelOptions options{};
    options.path = path.c_str();
    return load(program, options);
  }

  // The given tensors that no param uses, in sorted order.
  std::vector<std::string> unused_weights() const {
    std::vector<std::string> names;
    while (const char* name = axle_model_unused_weight(get(), std::ssize(names))) names.emplace_back(name);
    return names;
  }

  const AxleModel* get() const { return model_.get(); }

 private:
  explicit Model(AxleModel* model) : model_(model) {}

  std::unique_ptr<AxleModel, detail::Deleter<axle_model_destroy>> model_;
};

class Session {
 public:
  static Result<Session> create(const Model& model, const AxleSessionOptions& options = {}) {
    AxleSession* session = nullptr;
    if (AxleStatus* failure = axle_session_create(model.get(), &options, &session)) return Status(failure);
    return Session(session);
  }

  Result<Session> copy(const AxleSessionOptions* options = nullptr) {
    AxleSession* session = nullptr;
    if (AxleStatus* failure = axle_session_copy(get(), options, &session)) return Status(failure);
    return Session(session);
  }

  Status call(i64 function, std::span<const AxleTensor> arguments) {
    return Status(axle_call(get(), function, arguments.data(), std::ssize(arguments)));
  }
  Status call_host(i64 function, std::span<const AxleTensor> arguments) {
    return Status(axle_call_host(get(), function, arguments.data(), std::ssize(arguments)));
  }
  Status sync() { return Status(axle_sync(get())); }
  Status reset() { return Status(axle_session_reset(get())); }
  Status save(const std::string& path) { return Status(axle_session_save(get(), path.c_str())); }
  Status set_profiling(bool enabled) { return Status(axle_session_set_profiling(get(), enabled ? 1 : 0)); }
  AxleCallReport last_call() const { return axle_session_last_call(get()); }

  AxleSession* get() const { return session_.get(); }

 private:
  explicit Session(AxleSession* session) : session_(session) {}

  std::unique_ptr<AxleSession, detail::Deleter<axle_session_destroy>> session_;
};

// The argument list of a call: session.call(0, tensors(ids, targets, loss)). It points into the views.
template <class... Views>
std::array<AxleTensor, sizeof...(Views)> tensors(const Views&... views) {
  return {views.tensor()...};
}

}  // namespace axle::runtime
