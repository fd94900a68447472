// Where a review stands: what the server last said, and then the events that it has not yet saved.
// `items` are the questions to come, and `given` is what can be undone, oldest first.
export function standing(data, events) {
  let { items, given } = data;
  for (const event of events) {
    const { type, item } = event;
    const left = items.find(({ key }) => key === item)?.criteria ?? [];
    const named = type === "answer" ? [event.answer.criterion] : type === "defer" ? Object.keys(event.notes) : [event.criterion];
    const replaced = given.filter((one) => one.item === item && (named.includes(one.criterion) || (named[0] === null && one.deferred)));
    given = given.filter((one) => !replaced.includes(one));
    if (type === "undo") {
      const asked = [...left, ...replaced.map((one) => one.criterion)];
      const criteria = data.criteria.map(({ id }) => id).filter((id) => asked.includes(id));
      items = [{ key: item, criteria }, ...items.filter(({ key }) => key !== item)];
    } else {
      given = [...given, ...named.map((criterion) => ({ item, criterion, deferred: type === "defer" }))];
      items = items.map((one) => (one.key === item ? { key: item, criteria: left.filter((id) => !named.includes(id)) } : one));
    }
  }
  return { items: items.filter(({ criteria }) => criteria.length), given };
}
