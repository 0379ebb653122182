# What scripts/live deploys. Every name holds the run's tag, so that the run knows its own.
projects:
  default: {id: "$project", number: $number}

apps:
  front:
    id: $tag-front
    location: us
    create: {instruction: Call the tool that the user names and repeat its answer., on_destroy: delete}
    calls:
      partner: {inputs: {theirs_in: ours_in}, outputs: {theirs_out: ours_out}, stateful: true}
      neighbour:
      as_account: {account: $tag-as}
      weather_service: {timeout: 60s}
      weather_engine: {timeout: 60s}
      bridged:
      direct_rpc:
      direct_old:
  second:
    id: $tag-second
    location: us
    deployment: released
    create: {instruction: Greet the user., model: gemini-3.5-flash, on_destroy: delete}
    card: &card
      description: Answers one question.
      version: 1.0.0
      skills: [{id: answer, description: Answers one question., tags: [trial]}]

remotes:
  neighbour: &second {kind: ces_app, location: us, app: $tag-second, card: *card}
  as_account: *second
  witness:
    kind: cloud_run
    region: $region
    service: $tag-witness
    deploy: {source: ../witness, max_instances: 1, memory: 512Mi}
    card: *card
    register: {id: $tag-witness}
  weather_service:
    kind: cloud_run
    region: $region
    service: $tag-weather
    deploy: {source: ../weather-agent, roles: [roles/aiplatform.user]}
    card: *card
  weather_engine:
    kind: agent_engine
    region: $region
    access: narrow
    deploy:
      source: ../weather-agent
      entrypoint: "weather_agent.agent_engine:agent"
      display_name: $tag
      on_destroy: delete
    card: *card
  partner:
    kind: external
    url: $witness/partner
    via: direct
    auth: &key {kind: api_key, header: x-api-key, secret: $tag-key}
    card: *card
  bridged:
    kind: external
    url: $witness/bridged
    auth: *key
    card: &rpc
      <<: *card
      supportedInterfaces: [{url: "$witness", protocolBinding: JSONRPC, protocolVersion: "1.0"}]
  direct_rpc: {kind: external, url: $witness/rpc, auth: *key, via: direct, card: *rpc}
  direct_old:
    kind: external
    url: $witness/old
    auth: *key
    via: direct
    card:
      <<: *card
      supportedInterfaces: [{url: "$witness", protocolBinding: HTTP+JSON, protocolVersion: "0.3"}]

secrets:
  $tag-key: {source: manual}

callers:
  $tag-caller: {calls: [second, witness], access: narrow, impersonators: ["$member"]}

alerts: {notify: nobody@example.com}
