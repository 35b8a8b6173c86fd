version: v2
lint:
  use:
    - STANDARD
  except:
    # Services are named Inference, Admin and Worker, and related calls share their messages.
    - SERVICE_SUFFIX
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_REQUEST_STANDARD_NAME
    - RPC_RESPONSE_STANDARD_NAME
breaking:
  use:
    - FILE
