import sys

import harness

sys.path.append(str(harness.ROOT))
