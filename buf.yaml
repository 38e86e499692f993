version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
    - COMMENTS
  except:
    - SERVICE_SUFFIX # The public name is canvass.v1.Canvass.
breaking:
  use:
    - FILE
