#include "app/bench/remote/questions.h"

namespace varve::bench {

std::vector<Question> built_in_questions() {
  return {
      {"What is 47 times 83?", {"3901"}},
      {"What is the remainder when 2 to the power of 20 is divided by 7?", {"4"}},
      {"What is the greatest common divisor of 462 and 1071?", {"21"}},
      {"How many prime numbers lie between 50 and 100?", {"10"}},
      {"A price of 240 rises by 25% and then falls by 10%. What is it now?", {"270"}},
      {"In how many different orders can the letters of LEVEL be written?", {"30"}},
      {"A farm has only hens and goats, with 31 heads and 88 legs in all. How many goats are there?", {"13"}},
      {"Write the hexadecimal number 2F7 in decimal.", {"759"}},
      {"1 March 2024 was a Friday. Which day of the week was 1 June 2024?", {"Saturday"}},
      {"A train leaves at 22:47 and arrives at 03:12 the next morning. How many minutes does it take?", {"265"}},
      {"What does this Python program print?\nprint(sum(i * i for i in range(1, 10, 2)))", {"165"}},
      {"What does this Python program print?\nprint('benchmark'[::-2])", {"kahnb"}},
      {"What does this Python program print?\na = [1, 2, 3]\nb = a\nb += [4]\na = a + [5]\nprint(len(a) * len(b))",
       {"20"}},
      {"What does this Python program print?\nprint(-17 // 5 + -17 % 5)", {"-1"}},
      {"What does this Python program print?\nfs = [lambda: i for i in range(4)]\nprint(sum(f() for f in fs))", {"12"}},
      {"What does this Python program print?\nn, steps = 12, 0\nwhile n != 1:\n    n = n // 2 if n % 2 == 0 else 3 * n "
       "+ 1\n    steps += 1\nprint(steps)",
       {"9"}},
      {"Which of these words comes third in alphabetical order: plume, plank, plinth, pledge, plough?", {"plinth"}},
      {"How many times does the letter s occur in the word possessions?", {"5"}},
      {"The red box is heavier than the blue one. The green one is lighter than the blue one, but heavier than the "
       "white one. Which colour is the second lightest?",
       {"green"}},
      {"You face north, turn right, turn right again, turn left, and then turn around. Which way do you face?",
       {"west"}},
      {"What is the chemical symbol of tungsten?", {"W"}},
      {"Which city is the capital of Australia?", {"Canberra"}},
      {"一个长方形的周长是36，长是宽的2倍。它的面积是多少？", {"72"}},
      {"《红楼梦》的作者是谁？", {"曹雪芹", "Cao Xueqin"}},
  };
}

}  // namespace varve::bench
