/** Requests and replies use the HTTP API's own field names. Replies may gain keys. */

export type Label = string | number | boolean;
export type Arm = string | number;
export type Numbers = ArrayLike<number>;
/** An integer is the same id as its digits. */
export type Id = string | number;
/** ISO 8601 text, or seconds since 1970. */
export type Time = string | number | Date;
/** Named features: an event, with any nested objects, tags and vectors. `null` is unknown. */
export type Features = { [name: string]: Feature } | ReadonlyMap<string, Feature>;
export type Feature =
  Label | Date | null | undefined | Features | ArrayLike<Feature> | ReadonlySet<string>;
/** A list or typed array, named features, or the index of a point. */
export type X = Numbers | Features | number;
export type Kind = "classifier" | "regressor" | "optimiser" | "bandit" | "ranker";
/** A file's content. */
export type Content = Blob | string | ArrayBuffer | ArrayBufferView;

/** `bound` limits the key named by `bound_on`, and no other. */
export interface Counter {
  rounds: number;
  mistakes: number | null;
  model_errors: number | null;
  loss: number | null;
  reward: number | null;
  regret: number | null;
  regret_kind: "exact" | "upper_bound" | "estimate" | null;
  regret_against:
    "best_fixed" | "best_penalised" | "best_per_round" | "best_member" | "baseline" | null;
  regret_interval: [number, number] | null;
  bound: number | null;
  bound_on: "model_errors" | "regret" | null;
  bound_status: "proved" | "conditional" | "expected" | "violated" | null;
  delay_penalty: number | null;
  opened: number;
  pending: number;
  expired: number;
  cancelled: number;
}
export interface Counted {
  counter: Counter;
}
export interface Played extends Counted {
  /** The call was accepted, but is probably a slip. */
  warnings?: string[];
}

export interface FeatureSettings {
  dimension?: number | null;
  normalize?: "none" | "unit";
  intercept?: boolean;
  /** Fields that are split into words. */
  text?: string[];
  /** Fields that are categories even when they hold numbers. */
  categories?: string[];
  /** Fields that are read as trend, hour, weekday and season. */
  time?: string[];
  /** Fields that are not learned from. */
  ignore?: string[];
  /** How to read a time such as 04/03/2025. */
  dates?: "day-first" | "month-first" | null;
  /** Past this many features, new ones share hashed columns. */
  hash_after?: number;
  /** Features of what an entity has just done, as in `{ by: "card", over: "1h", of: ["amount"] }`. */
  windows?: { by: string; over: string; of?: string[] }[];
  /** The field that holds an event's time, for `windows`; without it, the time of arrival. */
  clock?: string | null;
  /** The memory of each window. */
  window_mb?: number;
  /** Text fields that a sentence-embedding model reads too. */
  embed?: string[];
  /** Which of the server's embedding models; by default its first. */
  embedding_model?: string | null;
}
export interface Feedback {
  wait_seconds?: number;
  default_reward?: number | null;
  default_label?: Label | null;
  /** With "sum", rewards under one id add up until the wait ends. */
  rewards?: "first" | "sum";
}
export interface SessionFields {
  algorithm: string;
  params?: Record<string, unknown>;
  labels?: Label[];
  arms?: Arm[] | number;
  features?: FeatureSettings;
  feedback?: Feedback;
  /** With two classes, the second label is served from this probability up. */
  threshold?: number | null;
  seed?: number;
  history?: { max_mb?: number };
}
export interface SessionSummary extends Counted {
  name: string;
  algorithm: string;
  kind: Kind;
  created_at: string;
  /** A challenger's source, and how many of its rounds the challenger has yet to learn from. */
  following?: string | null;
  lag?: number | null;
}
export interface SessionInfo
  extends SessionSummary, Required<Omit<SessionFields, "labels" | "arms" | "threshold">> {
  labels: Label[] | null;
  arms: Arm[] | null;
  retired_arms: Arm[] | null;
  threshold?: number;
  guarantee: string;
  /** The challengers that follow it. */
  followers?: string[];
}
export interface ListedSession extends SessionSummary {
  updated_at: string;
  quality: Quality | null;
}
/** The headline of a report's `recent`. */
export interface Quality {
  rounds: number;
  metric: "error_rate" | "mae" | "mean_loss" | "mean_reward";
  value: number | null;
  baseline: number | null;
  /** For rewards, over the session's whole life. */
  gain?: Estimate | null;
  drifting: boolean;
  warnings: number;
}
export interface SessionsQuery {
  /** Part of a name, in any case. */
  search?: string;
  /** "updated" puts the latest first. */
  sort?: "name" | "updated";
}
export interface SessionsPage {
  sessions: ListedSession[];
  /** How many match the search, on all pages. */
  total: number;
  /** The `after` of the next page. */
  next: string | null;
}
export interface Algorithm {
  name: string;
  kind: Kind;
  params: Record<string, unknown>;
  guarantee: string;
  /** Whether calls are waiting for it to be compiled. */
  preparing: boolean;
}
export interface KnownField {
  /** Its name, after those of the objects that hold it. */
  path: string[];
  holds: "number" | "category" | "text" | "time" | "list";
  /** They are `partial` if it may have had others. */
  categories?: string[];
  partial?: boolean;
}
export interface KnownColumns extends Counted {
  /** What each top-level field of `x` has held. */
  columns: Record<string, "number" | "category" | "time">;
  /** The first 100 that were learned, nested ones too. */
  fields: KnownField[];
  open_labels: boolean;
}

export interface PredictFields {
  x?: X;
  id?: Id;
  explain?: boolean;
}
export interface UpdateFields {
  x?: X;
  y?: Label;
  id?: Id;
  /** How many rounds this one counts as. */
  weight?: number;
  gradient?: X;
  losses?: X;
}
export interface PullFields {
  id?: Id;
  /** A visitor or account. Its later pulls repeat its first one's reply, and open no round. */
  unit?: Id;
  arms?: Arm[];
  x?: X;
}
export interface RewardFields {
  reward: number;
  id?: Id;
  /** In place of `id`: the round of this unit. */
  unit?: Id;
  /** The slot of a ranking that earned it: its position, from 0, or its id. */
  slot?: number | string;
  best_reward?: number;
  arm?: Arm;
  x?: X;
  probability?: number;
  time?: Time;
}
export interface SlotRewardsFields {
  id: Id;
  /** One for each slot of the ranking. */
  rewards: ArrayLike<number | null>;
}
/** A ranking that another system showed. */
export interface LoggedRankingFields {
  /** The ids that were shown, in order. */
  ranking: (Id | { id: Id; probability?: number | null })[];
  rewards: ArrayLike<number | null>;
  /** All that were on offer; by default, only those shown. */
  candidates?: Candidate[];
  x?: Features;
  slots?: RankFields["slots"];
  /** The chance that each had, given the slots before it. */
  probabilities?: ArrayLike<number>;
  id?: Id;
  time?: Time;
}
export interface Candidate {
  id: Id;
  x?: Features;
}
export interface ScoreFields {
  candidates: Candidate[];
  /** The context, which all candidates share. */
  x?: Features;
}
export interface RankFields extends ScoreFields {
  /** How many, or each with its own features and the candidates that it must not show. */
  slots?: number | { id?: string; x?: Features; exclude?: Id[] }[];
  id?: Id;
  /** Learn nothing from the round unless `activate` says that it was shown. */
  defer?: boolean;
}
export interface ForkFields {
  name?: string;
  from_round?: number;
  at_round?: number;
  drop?: number[];
  drop_ids?: Id[];
  /** Leave out the rounds learned between these times. */
  drop_between?: [Time, Time];
  /** Corrected labels or rewards, by id. */
  relabel?: Record<string, Label | number[]>;
  /** The same, by round number. */
  relabel_rounds?: Record<number, Label | number[]>;
  algorithm?: string;
  params?: Record<string, unknown>;
  labels?: Label[];
  features?: FeatureSettings;
  /** Take this session's name. The old session is deleted, or renamed to `keep_as`. */
  replace?: boolean;
  keep_as?: string;
  /** Make a challenger, which goes on to receive this session's rounds. */
  follow?: boolean;
}
export interface EvaluateFields {
  policy:
    | { type: "arm"; arm: Arm }
    | { type: "uniform" | "baseline" }
    | { type: "session"; name: string };
  from_round?: number;
  to_round?: number;
}
/** How a file is read. Lists of columns are separated by commas. */
export interface FileOptions {
  verb?: "predict" | "update" | "pull" | "rank" | "reward";
  contentEncoding?: "gzip";
  /** `false` leaves the lists out of the reply. */
  rows?: boolean;
  target?: string;
  map?: string;
  ignore?: string;
  columns?: string;
  categories?: string;
  delimiter?: string;
  decimal?: "point" | "comma";
  index_base?: 0 | 1;
}

export interface Prediction {
  prediction: Label | number[] | null;
  id: string | null;
  score?: number;
  scores?: number[];
  probabilities?: number[];
  /** An end is `null` if it is unbounded. */
  interval?: [number | null, number | null];
  explanation?: Explanation | null;
}
export interface Explanation {
  base: number;
  /** Largest first. Unless `approximate`, they add up with `base` to the score. */
  contributions: { feature: string; value: number; absent?: true }[];
  approximate: boolean;
}
export interface Update {
  prediction: Label | number[] | null;
  id: string | null;
  mistake?: boolean;
  loss?: number;
  /** Where the session has a default label, which holds labels until their wait ends. */
  status?: "learned" | "held";
  learn_at?: string | null;
}
export interface Pull {
  id: string;
  arm: Arm;
  probability: number;
}
export interface Reward {
  id: string;
  /** Absent from a ranker's reply. */
  arm: Arm;
  /**
   * "held" until its wait ends, or until a ranking's other slots have their rewards. "ignored" once
   * a unit's wait is over.
   */
  status: "learned" | "held" | "ignored";
  learn_at?: string | null;
}
export interface Slot {
  id: Id;
  /** Of this candidate here, given the slots before it. */
  probability: number;
  score: number;
}
export interface Ranking {
  id: string;
  ranking: Slot[];
}
export interface Scores {
  /** The expected rewards, in the order of the candidates. */
  scores: number[];
}
export interface Activation {
  id: string;
  status: "open" | "held" | "learned";
  learn_at: string | null;
}
export type Weights = number[] | Record<string, number>;
export interface Model extends Counted {
  labels?: Label[];
  weights?: Weights | Weights[];
  average_weights?: Weights;
  intercept?: number | number[];
  alive?: number;
  /** For `auto_classifier` and `auto_regressor`: each member's share of the blend. */
  members?: Record<string, number>;
  /** For the same: the features that matter most, each with its share, negative if it lowers the score. */
  importances?: Record<string, number>;
  /** With more than two classes: the one that each of those features raises most. */
  favours?: Record<string, Label>;
  arms?: { arm: Arm; pulls: number; mean: number | null; retired: boolean }[];
}
export interface Round {
  round: number;
  id: string | null;
  opened_at: string;
  learned_at: string;
  /** Only from `findRound`. */
  status?: "learned";
  [key: string]: unknown;
}
export interface UnlearnedRound {
  id: string;
  status: "open" | "expired" | "cancelled";
  opened_at: string;
  expires_at?: string;
  [key: string]: unknown;
}
export interface RoundsPage<Item = Round, Cursor = number> extends Counted {
  rounds: Item[];
  /** The `after` of the next page. */
  next: Cursor | null;
  /** On all pages, of open rounds or of a search. */
  total?: number;
  oldest_round: number;
}
export interface RoundsSearch {
  /** Part of an id. */
  search?: string;
  /** When a round was learned, or an open one opened. Both ends are included. */
  since?: Time;
  until?: Time;
}
interface RoundsQuery extends RoundsSearch {
  order?: "oldest" | "newest";
  limit?: number;
}
export interface Audit
  extends Counted, Pick<Counter, "model_errors" | "bound" | "bound_on" | "bound_status"> {
  from_round: number;
  to_round: number;
  measure: "loss" | "mistakes";
  loss: number;
  comparator: { loss: number; [key: string]: unknown };
  regret: number;
  regret_kind: "exact" | "lower_bound";
  gap: number;
  explanation: string;
}
export interface Estimate {
  value: number;
  interval: [number, number];
}
export interface Evaluation extends Counted {
  from_round: number;
  to_round: number;
  ips: Estimate;
  snips: Estimate;
  effective_samples: number;
  logged_value: number;
  warnings: string[];
}
export interface Comparison extends Counted {
  rounds: number;
  measure: "mistakes" | "squared_error" | "loss" | "negative_reward";
  /** Each session's mean loss, by name. */
  loss: Record<string, number | null>;
  /** This session's loss less the other's; if `relative`, in units of the typical loss. */
  difference: Estimate & { relative: boolean };
  /** `null` until a test that may be read at any time names one. */
  better: string | null;
  lag: number;
  warnings: string[];
}
export interface Erasure extends Counted {
  erased: number;
  /** `false` if rounds that are no longer kept may still have shaped the model. */
  complete: boolean;
  followers: string[];
  warnings: string[];
}

/** Of what was served. Each kind of session has its own keys. */
export interface Metrics {
  rounds: number;
  error_rate?: number | null;
  baseline_error_rate?: number | null;
  log_loss?: number | null;
  auc?: number | null;
  average_precision?: number | null;
  classes?: { label: Label; support: number; precision: number | null; recall: number | null }[];
  confusion?: number[][] | null;
  mae?: number | null;
  rmse?: number | null;
  baseline_mae?: number | null;
  coverage?: number | null;
  mean_loss?: number | null;
  /** The median of the rounds opened between a prediction and its label. */
  label_delay?: number | null;
  mean_reward?: number | null;
  gain?: Estimate | null;
}
export interface ArmMetrics {
  arm: Arm;
  pulls: number;
  mean: number | null;
  interval: [number, number];
  chance_best: number;
}
export interface Report extends Counted {
  since_round: number;
  lifetime: Metrics;
  recent: Metrics;
  drift: { alarms: number[] };
  warnings: string[];
  /** A classifier's recent rounds whose served class had at least each probability. */
  confidence?: { cutoff: number; rounds: number; share: number; error_rate: number | null }[] | null;
  /** A regressor's error in equal stretches of its last 10,000 rounds, each ending with `round`. */
  trend?: { round: number; rounds: number; mae: number; baseline_mae: number }[];
  arms?: ArmMetrics[];
  winner?: Arm | null;
  /** What the test of the winner compares, and what it rests on. */
  basis?: string;
  /** How many units a bandit keeps on their arms. */
  units?: number;
  /** With contexts: the reward of a pull, less that of the best arm for everyone. */
  personalised?: Estimate | null;
}

/** A line of a log. `expire` ends a round's wait at once. */
export type Call =
  | ({ verb: "predict" } & (PredictFields | ScoreFields))
  | ({ verb: "update" } & UpdateFields)
  | ({ verb: "pull" } & PullFields)
  | ({ verb: "rank" } & RankFields)
  | ({ verb: "reward" } & (RewardFields | SlotRewardsFields | LoggedRankingFields))
  | { verb: "activate" | "expire"; id: Id };
/** A row that was skipped. `row` counts from 0, and a text's `line` from 1. */
export interface RowError {
  row: number;
  line?: number;
  code: string;
  detail: string;
}

/** A batch holds each field as a list. */
export type Columns<Row> = { [Key in keyof Row]: ArrayLike<Exclude<Row[Key], undefined>> };
export type Batch<Row> = Played & { count: number; errors?: RowError[] } & {
  [Key in keyof Row]: Exclude<Row[Key], undefined>[];
};

export interface ClientOptions {
  /** By default `REGRETLESS_URL`, or else http://127.0.0.1:8000. */
  url?: string | URL;
  /** By default `REGRETLESS_API_KEY`. */
  apiKey?: string;
  /** How long an attempt may take. By default a minute; 0 or Infinity for no limit. */
  timeoutMs?: number;
  /** The same for a call that reads a whole history, such as `fork`. By default an hour. */
  jobTimeoutMs?: number;
  /** How long a failing call is retried. By default 30 s, but 3 s until the server first answers. */
  retryForMs?: number;
  fetch?: typeof fetch;
}
export interface CallOptions {
  signal?: AbortSignal;
  idempotencyKey?: string;
}
export interface BatchOptions extends CallOptions {
  /** With "skip" the good rows are applied, and the reply's `errors` lists the others. */
  onError?: "stop" | "skip";
}
export interface EditOptions extends CallOptions {
  /** From `etag`. If the model has been swapped since, the edit is refused with a 412. */
  ifMatch?: string;
}
export interface RoundsOptions extends CallOptions {
  after?: number;
  pageSize?: number;
}

export interface KeyFields {
  /** One session's name, or a prefix followed by `*`. */
  sessions: string;
  /** `rounds` adds the verbs to `read`; `all` also creates, changes and deletes sessions. */
  access: "read" | "rounds" | "all";
  note?: string | null;
}
export interface KeyEntry extends Required<KeyFields> {
  id: string;
  created_at: string;
}

export class Client {
  constructor(options?: ClientOptions);
  readonly url: string;
  apiKey: string | undefined;
  algorithms(options?: CallOptions): Promise<Algorithm[]>;
  /** Every session with its counter, fetched a page at a time. */
  sessions(
    options?: SessionsQuery & CallOptions & { pageSize?: number },
  ): AsyncGenerator<ListedSession>;
  sessionsPage(
    query?: SessionsQuery & { limit?: number; after?: string },
    options?: CallOptions,
  ): Promise<SessionsPage>;
  /** Gets the session, creating it from `fields` if it is not there. With none, only gets. */
  session(name: string, fields?: SessionFields, options?: CallOptions): Promise<Session>;
  createSession(fields: SessionFields & { name?: string }, options?: CallOptions): Promise<Session>;
  importSession(exported: Content, name?: string, options?: CallOptions): Promise<Session>;
  /** Makes a key for some sessions only. Its secret, `key`, is shown this once. */
  createKey(fields: KeyFields, options?: CallOptions): Promise<KeyEntry & { key: string }>;
  listKeys(options?: CallOptions): Promise<KeyEntry[]>;
  /** Every replica refuses the key within a second. */
  revokeKey(id: string, options?: CallOptions): Promise<KeyEntry>;
}

export interface Session {
  readonly name: string;
  /** The session as it was when it was opened, or at the latest `refresh` or change. */
  info: SessionInfo;

  /** A ranker's expected reward for each candidate. It opens no round. */
  predict(fields: ScoreFields, options?: CallOptions): Promise<Scores & Played>;
  predict(
    fields?: PredictFields,
    options?: CallOptions,
  ): Promise<Prediction & Played & { labels?: Label[] }>;
  update(fields: UpdateFields, options?: CallOptions): Promise<Update & Played>;
  pull(fields?: PullFields, options?: CallOptions): Promise<Pull & Played>;
  rank(fields: RankFields, options?: CallOptions): Promise<Ranking & Played>;
  /** Says that a deferred ranking was shown. */
  activate(fields: { id: Id }, options?: CallOptions): Promise<Activation & Played>;
  reward(
    fields: RewardFields | SlotRewardsFields | LoggedRankingFields,
    options?: CallOptions,
  ): Promise<Reward & Played>;
  cancel(id: Id, options?: CallOptions): Promise<Counted>;

  predictBatch(fields: Columns<ScoreFields>, options?: BatchOptions): Promise<Batch<Scores>>;
  predictBatch(
    fields: Columns<PredictFields>,
    options?: BatchOptions,
  ): Promise<Batch<Prediction> & { labels?: Label[] }>;
  updateBatch(fields: Columns<UpdateFields>, options?: BatchOptions): Promise<Batch<Update>>;
  pullBatch(
    fields: Columns<PullFields> & { count?: number },
    options?: BatchOptions,
  ): Promise<Batch<Pull>>;
  rankBatch(fields: Columns<RankFields>, options?: BatchOptions): Promise<Batch<Ranking>>;
  activateBatch(fields: Columns<{ id: Id }>, options?: BatchOptions): Promise<Batch<Activation>>;
  rewardBatch(
    fields: Columns<RewardFields> | Columns<SlotRewardsFields> | Columns<LoggedRankingFields>,
    options?: BatchOptions,
  ): Promise<Batch<Reward>>;
  /** Plays a log of calls in one request, or its text as NDJSON. Each field comes as a list. */
  events(
    calls: Iterable<Call> | string,
    options?: BatchOptions & { rows?: boolean },
  ): Promise<Batch<Partial<Prediction & Update & Pull & Ranking & Reward>> & { labels?: Label[] }>;
  /** Sends a file as it is: CSV, TSV, NDJSON, Parquet, LIBSVM or npz. */
  sendBatch(
    content: Content,
    contentType: string,
    file?: FileOptions & Pick<BatchOptions, "onError">,
    options?: CallOptions,
  ): Promise<Played & { count: number; errors?: RowError[]; [field: string]: unknown }>;

  refresh(options?: CallOptions): Promise<SessionInfo>;
  /** `null` removes a default reward or label, or the threshold. `labels` are added. */
  configure(
    fields: Pick<SessionFields, "feedback" | "history" | "threshold" | "labels">,
    options?: CallOptions,
  ): Promise<SessionInfo>;
  changeArms(fields: { add?: Arm[]; retire?: Arm[] }, options?: CallOptions): Promise<SessionInfo>;
  delete(options?: CallOptions): Promise<void>;
  model(options?: CallOptions): Promise<Model>;
  /** What the fields of `x` have held. */
  columns(options?: CallOptions): Promise<KnownColumns>;
  curve(options?: CallOptions): Promise<Counted & { points: (Counter & { time: string })[] }>;
  /** `recent` covers the last `window` rounds, as if served at `threshold` where that is given. */
  report(query?: { window?: number; threshold?: number }, options?: CallOptions): Promise<Report>;

  /** The kept history in learning order, fetched a page at a time. */
  rounds(options?: RoundsOptions): AsyncGenerator<Round>;
  /** The rounds that wait for feedback, fetched a page at a time. */
  openRounds(options?: Omit<RoundsOptions, "after">): AsyncGenerator<UnlearnedRound>;
  /** The learned or open rounds that a search finds, the newest first. */
  searchRounds(
    query: RoundsSearch & { status: "open" },
    options?: Omit<RoundsOptions, "after">,
  ): AsyncGenerator<UnlearnedRound>;
  searchRounds(query?: RoundsSearch, options?: Omit<RoundsOptions, "after">): AsyncGenerator<Round>;
  roundsPage(
    query: RoundsQuery & { status: "open"; after?: string },
    options?: CallOptions,
  ): Promise<RoundsPage<UnlearnedRound, string>>;
  roundsPage(query?: RoundsQuery & { after?: number }, options?: CallOptions): Promise<RoundsPage>;
  /** The latest round with this id, open or ended, if one is kept. */
  findRound(id: Id, options?: CallOptions): Promise<Round | UnlearnedRound | undefined>;
  /** The kept history as a file. */
  exportRounds(format?: "csv" | "ndjson", options?: CallOptions): Promise<Blob>;
  export(options?: CallOptions): Promise<Blob>;
  audit(options?: CallOptions): Promise<Audit>;
  evaluate(fields: EvaluateFields, options?: CallOptions): Promise<Evaluation>;

  /** Replays the history into a new session, a challenger, or this session's replacement. */
  fork(fields: ForkFields, options?: EditOptions): Promise<Session>;
  /** Tests this session against its challenger or its source. */
  compare(other: Session | string, options?: CallOptions): Promise<Comparison>;
  /** Swaps models with a challenger. This name goes on serving, and the old model follows it. */
  promote(challenger: Session | string, options?: EditOptions): Promise<SessionInfo>;
  /** Removes the rounds that hold these values, and what was learned from them. */
  erase(fields: { where: Record<string, Label> }, options?: EditOptions): Promise<Erasure>;
  /** The tag of the present model, for `ifMatch`. Take it before reading the rounds to edit. */
  etag(options?: CallOptions): Promise<string>;
}

export interface Problem {
  code?: string;
  detail: string;
  row?: number;
  line?: number;
  /** The `detail` without its row or line. */
  cause?: string;
  limit?: string;
}

export class RegretlessError extends Error {
  /** The key that the call carried. Pass it again to repeat the call without counting twice. */
  idempotencyKey: string | undefined;
}
/** The server refused the call. With a 4xx `status`, nothing was changed. */
export class ApiError extends RegretlessError {
  constructor(status: number, problem: Problem);
  readonly status: number;
  readonly code: string | undefined;
  readonly problem: Problem;
}
/** No reply came, even after retrying. The call may have been applied. */
export class ConnectionError extends RegretlessError {}
