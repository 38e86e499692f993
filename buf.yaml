version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
    - COMMENTS
  except:
    - SERVICE_SUFFIX # The public name is canvass.v1.Canvass.
    # One request can be answered, streamed or counted.
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_REQUEST_STANDARD_NAME
    - RPC_RESPONSE_STANDARD_NAME
  # Every public field is documented. An internal one has a comment where its name is not enough.
  ignore_only:
    COMMENTS:
      - proto/canvass/profile
      - proto/canvass/worker
breaking:
  use:
    - FILE
