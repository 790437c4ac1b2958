-- wrk's script, for one thread. Its arguments are key=value:
--   bodies    a file of JSON objects, one a line, which are sent in turn
--   method    in place of POST, for calls with no body
--   key       send this API key
--   ids       put a new id, starting with this, in each
--   sessions  the path holds a %d: go round this many sessions, from the one numbered `first`
--   rewards   the path is a pull: post a reward for each reply to this path
--   slots     it is a rank of this many slots, and each gets a reward

local options, bodies, prepared, owed = {}, {}, {}, {}
local sent = 0
local only_thread

-- Globals, so that `done` can read them from the thread.
refused, refusal, rewarded = 0, "", 0

wrk.method = "POST"
wrk.headers["Content-Type"] = "application/json"

function setup(thread)
  only_thread = thread
end

function init(arguments)
  for _, argument in ipairs(arguments) do
    local key, value = argument:match("(%w+)=(.*)")
    options[key] = value
  end
  if options.key then
    wrk.headers["Authorization"] = "Bearer " .. options.key
  end
  for body in io.lines(options.bodies) do
    bodies[#bodies + 1] = body
    prepared[#bodies] = wrk.format(nil, nil, nil, body)
  end
  if options.method then
    bodies[1], prepared[1] = "", wrk.format(options.method)
  end
  io.write("ready\n")
  io.flush()
end

local function earnings()
  local first = math.random(0, 1)
  if options.slots then
    return string.format('"rewards":[%d%s]', first, string.rep(",0", options.slots - 1))
  end
  return '"reward":' .. first
end

function request()
  if #owed > 0 then
    local body = string.format('{"id":"%s",%s}', table.remove(owed), earnings())
    return wrk.format(nil, options.rewards, nil, body)
  end
  sent = sent + 1
  local turn = sent % #bodies + 1
  if options.ids then
    local id = string.format('{"id":"%s-%d",', options.ids, sent)
    return wrk.format(nil, nil, nil, id .. bodies[turn]:sub(2))
  elseif options.sessions then
    local path = wrk.path:format((options.first + sent) % options.sessions)
    return wrk.format(nil, path, nil, bodies[turn])
  end
  return prepared[turn]
end

function response(status, _, body)
  if status < 200 or status > 299 then
    refused, refusal = refused + 1, status .. " " .. body
  elseif options.rewards then
    if body:find('"status":"learned"', 1, true) then
      rewarded = rewarded + 1
    else
      owed[#owed + 1] = body:match('"id":"([^"]+)"')
    end
  end
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format(
    "outcome %d %d %d %d %d %d %d\n%s",
    summary.requests,
    only_thread:get("rewarded"),
    only_thread:get("refused"),
    errors.connect + errors.read + errors.write + errors.timeout,
    summary.duration,
    latency:percentile(99),
    latency.max,
    only_thread:get("refusal")
  ))
end
