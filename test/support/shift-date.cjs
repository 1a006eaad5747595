/** Puts this process's `Date` ahead by what `readAhead` gives. Timers stay real. The function that it returns undoes it. */
module.exports = function shiftDate(readAhead) {
  const RealDate = Date;
  const now = () => RealDate.now() + readAhead();
  globalThis.Date = new Proxy(RealDate, {
    construct: (_, values, newTarget) => Reflect.construct(RealDate, values.length > 0 ? values : [now()], newTarget),
    get: (_, key) => (key === "now" ? now : RealDate[key]),
  });
  return () => {
    globalThis.Date = RealDate;
  };
};
