#pragma once

/// `nnx` holds the documented API, and `nnx::detail` the helpers behind it. The namespaces that implement ops, rules
/// and formats use those helpers without qualification.
namespace nnx {
namespace detail {}

namespace formats {
using namespace nnx::detail;
}
namespace kernel {
using namespace nnx::detail;
}
namespace lowering {
using namespace nnx::detail;
}
namespace ops {
using namespace nnx::detail;
}
namespace proto {
using namespace nnx::detail;
}
namespace rules {
using namespace nnx::detail;
}
namespace xml {
using namespace nnx::detail;
}

}  // namespace nnx
