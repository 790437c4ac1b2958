// Reading a session's history, of which the oldest rounds may be gone.

/** Up to `count` of the rounds that end at `last`, oldest first. */
export async function latestRounds(session, count, last = session.info.counter.rounds) {
  const page = (after) => session.roundsPage({ after, limit: count });
  const { rounds } = await page(Math.max(0, last - count)).catch((error) => {
    if (error.code === "history_trimmed") return page();
    throw error;
  });
  return rounds.filter(({ round }) => round <= last);
}
