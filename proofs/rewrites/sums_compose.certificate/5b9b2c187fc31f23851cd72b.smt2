; What was simplified in the meaning of ReduceSum.
; `unsat` shows: (B <= 0) = false and (C <= 0) = false and 0 + 1 = 1 and 1 + 1 = 2 and 1*2 = 2 and wrap(1) = 1 and wrap(2) = 2
(set-logic ALL)
(declare-fun n1 () Int)
(assert (>= n1 1))
(assert (<= n1 9223372036854775807))
(declare-fun n2 () Int)
(assert (>= n2 1))
(assert (<= n2 9223372036854775807))
(assert (not (and (and (= (<= n1 0) false) (and (= (<= n2 0) false) (= (+ 1 0) 1))) (and (and (= (+ 1 1) 2) (= (* 1 2) 2)) (and (= (ite (and (<= (- 9223372036854775808) 1) (<= 1 9223372036854775807)) 1 (+ (- 9223372036854775808) (mod (- 1 (- 9223372036854775808)) 18446744073709551616))) 1) (= (ite (and (<= (- 9223372036854775808) 2) (<= 2 9223372036854775807)) 2 (+ (- 9223372036854775808) (mod (- 2 (- 9223372036854775808)) 18446744073709551616))) 2))))))
(check-sat)
