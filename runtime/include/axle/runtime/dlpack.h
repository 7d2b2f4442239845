/* Calls on tensors of other libraries, as DLPack 1.x. This is C, and goes with any dlpack.h or with none. */
#ifndef AXLE_RUNTIME_DLPACK_H
#define AXLE_RUNTIME_DLPACK_H

#include <axle/runtime.h>

#ifdef __cplusplus
extern "C" {
#endif

struct DLManagedTensor;
struct DLManagedTensorVersioned;

/* Calls a function on its inputs and then its outputs, which stay the caller's. An output that is null is allocated
 * where the other arguments lie, and set if the call succeeds. The caller then owns it, and it may outlive the session
 * and the model. In host memory this is axle_call_host, and on the model's GPU it is axle_call. */
AxleStatus* axle_call_dlpack(AxleSession* session, int64_t function, struct DLManagedTensorVersioned** arguments,
                             int64_t argument_count);

/* Calls the tensor's deleter. Both may be null. */
void axle_dlpack_free(struct DLManagedTensorVersioned* tensor);

/* These convert from and to the form that libraries used before DLPack 1.0, and copy no data. On success the result
 * owns `tensor`. That form cannot say that a tensor is read-only, so such a tensor keeps its version. */
AxleStatus* axle_dlpack_add_version(struct DLManagedTensor* tensor, struct DLManagedTensorVersioned** result);
AxleStatus* axle_dlpack_drop_version(struct DLManagedTensorVersioned* tensor, struct DLManagedTensor** result);

#ifdef __cplusplus
}
#endif

#endif /* AXLE_RUNTIME_DLPACK_H */
